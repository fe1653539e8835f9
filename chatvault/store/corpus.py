"""Saves a conversation as a corpus file."""

import os
import re

from msgspec import Struct

from chatvault.errors import Unreadable, VaultError, quoted
from chatvault.sources.corpus.document import MAX_FILE_BYTES, Document, decode_document
from chatvault.sources.corpus.fingerprint import fingerprint_of
from chatvault.sources.timestamps import LATEST
from chatvault.store.drafts import Draft, DraftImage, DraftMessage, checked
from chatvault.store.files import locked_folder, write_file
from chatvault.store.forgotten import ForgetList, Gate
from chatvault.store.holders import (
    Holder,
    all_holders,
    holders_among,
    ids_in,
    own_path,
    own_paths,
    refusal,
    written_fields,
)
from chatvault.store.json_text import to_json
from chatvault.store.masks import with_secrets
from chatvault.store.merging import merge_messages
from chatvault.times import now_ms, to_iso

__all__ = ["Draft", "DraftImage", "DraftMessage", "Known", "Saved", "save_conversation"]

_NUMBERED_ID = re.compile(r"chatvault:([0-9]{1,30})")


class Known(Struct):
    """What the index knows. It may lag behind the folder."""

    path: str | None  # the file that holds the draft's id
    last_number: int  # the highest n of any `chatvault:<n>`
    unindexed: list[str]  # corpus files that it has not read yet


class Saved(Struct):
    id: str
    fingerprint: str
    path: str


def save_conversation(folder: str, draft: Draft, known: Known) -> Saved:
    """Add or update a conversation.

    The index cannot know what other processes saved a moment ago. Their files are named after their ids, though,
    so under the lock one look at that name tells.
    """
    draft = checked(draft)
    unindexed = ids_in(known.unindexed)  # before the lock, since a first start may leave many
    with locked_folder(folder):
        forgotten = Gate().barrier().forgotten  # under the lock, which forgetting takes after it writes the list
        if entry := forgotten.entry_for(draft.id):
            raise VaultError(
                f"id: {quoted(draft.id)} was forgotten, so nothing was saved. Leave out the id to get a new one. "
                f"The owner can allow it again with `chatvault forget --undo {entry.number}`."
            )
        conversation_id = draft.id or _next_id(folder, known.last_number, list(unindexed.values()), forgotten)
        used, free = own_paths(folder, conversation_id)
        suspects = [known.path] if known.path and draft.id else []
        suspects += [path for path, held in unindexed.items() if held == conversation_id]
        holders = holders_among(suspects + used, conversation_id)
        # The index is of no help if the file was renamed since, or if a date in the future may hide other copies.
        if (suspects and not holders) or (holders and holders[0].document.updated_at > now_ms()):
            holders = all_holders(folder, conversation_id) or holders
        updated_at = min(max([now_ms(), *(rival.document.updated_at + 1 for rival in holders[1:])]), LATEST)
        holder = holders[0] if holders else None
        path = holder.path if holder else free
        data = _contents(conversation_id, draft, updated_at, holder)
        fingerprint = fingerprint_of(_decoded(data, path))
        write_file(path, data)
    return Saved(conversation_id, fingerprint, path)


def _next_id(folder: str, last_number: int, other_ids: list[str], forgotten: ForgetList) -> str:
    numbers = [int(numbered[1]) for other in other_ids if (numbered := _NUMBERED_ID.fullmatch(other))]
    number = max([last_number, *numbers]) + 1
    while os.path.lexists(own_path(folder, f"chatvault:{number}")) or forgotten.entry_for(f"chatvault:{number}"):
        number += 1
    return f"chatvault:{number}"


def revised(conversation_id: str, draft: Draft, holder: Holder | None) -> Document:
    """What saving would make of a conversation, for a store that is no folder."""
    return _decoded(_contents(conversation_id, checked(draft), now_ms(), holder), conversation_id)


def _contents(conversation_id: str, draft: Draft, updated_at: int, holder: Holder | None) -> bytes:
    if holder and holder.document.is_imported:
        draft = with_secrets(draft, holder.document)
    fields = written_fields(holder.path, holder.data) if holder else {}
    if str(fields.get("id")) != conversation_id or fields.get("id") is None:  # a numeric id stays a number
        fields["id"] = conversation_id
    fields.update(platform=draft.platform, title=draft.title, updatedAt=to_iso(updated_at))
    stored = holder.document.messages if holder else []
    fields["messages"] = merge_messages(draft.messages, stored, fields.get("messages", []))
    try:
        return to_json(fields)
    except RecursionError:
        raise refusal(holder.path if holder else conversation_id, "the JSON is nested too deeply") from None


def _decoded(data: bytes, path: str) -> Document:
    """Goes through the reader, so that nothing is written which it would refuse or see differently."""
    if len(data) > MAX_FILE_BYTES:
        raise VaultError(
            f"messages: expected at most {MAX_FILE_BYTES >> 20} MB in one conversation, got {len(data) >> 20} MB. "
            "Save it in parts."
        )
    try:
        return decode_document(data, path, 0)
    except Unreadable as error:
        raise refusal(path, error) from None
