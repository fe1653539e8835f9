"""Says which of this machine's conversations are to be on a server. It reads no message."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from chatvault import __version__
from chatvault.index import CONTENT_VERSION
from chatvault.index.entries import Entry
from chatvault.index.snapshot import Snapshot
from chatvault.model import Conversation
from chatvault.opensearch.records import Visibility
from chatvault.sources.formats import CORPUS
from chatvault.store.forgotten import Barrier
from chatvault.team.outgoing import first_home
from chatvault.team.projects import Projects
from chatvault.team.remotes import Receipt


class Chosen(NamedTuple):
    row: int
    conversation: Conversation
    messages: int
    folder: str  # the chosen one that takes it along
    visibility: Visibility
    home: str | None
    mark: str  # changes with whatever would be sent


def chosen_in(
    snapshot: Snapshot, projects: Projects, barrier: Barrier, receipts: Mapping[str, Receipt]
) -> Iterator[Chosen]:
    """The newest first, since those are wanted soonest."""
    table = snapshot.table
    entries = {row: table.entry(row) for row in (table.visible | table.documents).nonzero()[0].tolist()}
    local = {row: entry.conversation for row, entry in entries.items() if entry.conversation}
    by_id = {name: own.copy.conversation for name, own in receipts.items()} | {own.id: own for own in local.values()}
    for row, found in sorted(local.items(), key=lambda own: -own[1].updated_at):
        entry = entries[row]
        home, parent = _home(entry, found), by_id.get(found.parent_id or "")
        if (choice := projects.choice(found, home, parent)) and not (barrier.bars(found) or barrier.bars(parent)):
            # Another release may read or mask it otherwise.
            state = msgspec.json.encode((__version__, CONTENT_VERSION, entry.stamp, entry.message_count, found))
            yield Chosen(row, found, entry.message_count, *choice, home, xxh3_64_hexdigest(state))


def _home(entry: Entry, found: Conversation) -> str | None:
    is_loose = (found.is_document or entry.source == CORPUS) and not (found.project or found.cwd)
    return os.path.dirname(first_home(entry)[1]) if is_loose else None
