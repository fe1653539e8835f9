"""How to continue a session. Its id and folder come from a transcript, which may come from anyone."""

import os
import re
import shlex
from typing import NamedTuple

from chatvault.config import Settings
from chatvault.errors import VaultError, quoted
from chatvault.search.view import View
from chatvault.sources.formats import FORMATS

# On Windows most agents are batch files, whose arguments pass through cmd.exe whatever we do.
_PLAIN_ID = re.compile(r"\w[\w.:-]*", re.ASCII)
_WITHOUT_ID = ("aider",)


class Resumption(NamedTuple):
    id: str
    words: list[str]
    folder: str | None
    needs_restoring: bool
    notes: list[str]


def resumption_of(settings: Settings, view: View, given: str) -> Resumption:
    row, notes = view.resolve(given), []
    found = first = view.conversation(row)
    seen = {found.id}
    while found.parent_id and found.parent_id not in seen:
        seen.add(found.parent_id)
        if (parent := view.find(found.parent_id)) is None:
            raise VaultError(f"{first.id} is a subagent's run, and its session is gone. {_read_it(first.id)}")
        row, found = parent, view.conversation(parent)
    if found is not first:
        notes.append(f"{first.id} is a subagent's run, so this continues its session, {found.id}.")
    if found.prompts_only:
        raise VaultError(f"Only the prompts of {found.id} are left, so it cannot be continued. {_read_it(found.id)}")
    if not found.resume_command:
        raise VaultError(f"{found.platform} has no command that continues {found.id}. {_read_it(found.id)}")
    words = shlex.split(found.resume_command)
    if found.platform not in _WITHOUT_ID and not _PLAIN_ID.fullmatch(words[-1]):
        raise VaultError(f"{quoted(words[-1])} is no id that an agent gives, so it is not passed to {words[0]}.")
    entry = view.entry(row)
    root, known = os.fsdecode(entry.root), FORMATS.get(entry.source)
    if known and not known.project_file and root not in known.roots():
        notes.append(f"It was read from the added folder {root}, where {words[0]} may not look.")
    is_gone = found.archived and not _has_original(settings, found.id)
    if found.archived and not is_gone:
        notes.append(f"{words[0]} has lost a part of this session, which only the archive holds.")
    return Resumption(found.id, words, found.cwd or found.project, is_gone, notes)


def _has_original(settings: Settings, conversation_id: str) -> bool:
    from chatvault.archive.catalog import list_items

    items = list_items(settings.archive_dir).items
    return any(item.conversation.id == conversation_id and os.path.isfile(item.path) for item in items)


def is_local_folder(path: str) -> bool:
    """Looking at a UNC path would contact whichever host the transcript names."""
    return os.path.isabs(path) and not path.replace("\\", "/").startswith("//") and os.path.isdir(path)


def _read_it(conversation_id: str) -> str:
    return f"To read it: chatvault show {shlex.quote(conversation_id)}"
