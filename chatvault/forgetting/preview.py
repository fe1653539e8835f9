"""Says what a choice would remove, and what would stay. It changes nothing."""

import os

import numpy as np
from msgspec import Struct

from chatvault.archive.catalog import list_items
from chatvault.config import Settings
from chatvault.forgetting.choosing import Choice, message_runs
from chatvault.index.arrays import Array
from chatvault.index.entries import Column, Flag
from chatvault.index.snapshot import Snapshot
from chatvault.masking import mask_text
from chatvault.sources.formats import ARCHIVE, CORPUS
from chatvault.sources.recorder.layout import PLATFORM as RECORDER
from chatvault.sources.text import encodable
from chatvault.store.forgotten import VERSION, Barrier, ForgetList


class Listed(Struct):
    id: str
    title: str
    updated_at: int
    message_count: int
    parent_id: str | None


class Preview(Struct):
    conversations: list[Listed]  # newest first
    corpus_files: list[str]  # are deleted
    archived: int  # copies in the archive, which are deleted
    only_archived: int  # conversations of which the archive holds more than the source, if that is there at all
    recorder_files: list[str]  # stay, and are hidden
    transcripts: int  # other programs' files, which stay
    forks: list[Listed]  # stay, and repeat some of the messages
    summarisers: list[Listed]  # stay, and lose their summaries of it everywhere but in their archived bytes


def preview(settings: Settings, snapshot: Snapshot, choice: Choice) -> Preview:
    table = snapshot.table
    chosen = np.zeros(len(table), bool)
    chosen[choice.rows] = True
    entries = list(map(table.entry, choice.rows))
    paths = {
        source: sorted(encodable(os.fsdecode(entry.path)) for entry in entries if entry.source == source)
        for source in (CORPUS, RECORDER)
    }
    summarisers, records = table.flagged(Flag.TITLES_OTHERS) & table.visible & ~chosen, set(choice.records)
    for row in summarisers.nonzero()[0].tolist():
        summarisers[row] = any(key in records for key, _ in table.conversation(row).titles_for_records)
    return Preview(
        _listed(snapshot, chosen & (table.visible | table.documents)),
        paths[CORPUS],
        _archived(settings, choice),
        int((chosen & table.visible & table.flagged(Flag.ARCHIVED)).sum()),
        paths[RECORDER],
        sum(entry.source not in (CORPUS, RECORDER, ARCHIVE) for entry in entries),
        _listed(snapshot, _repeaters(snapshot, chosen)),
        _listed(snapshot, summarisers),
    )


def _archived(settings: Settings, choice: Choice) -> int:
    """Also those of sources that are switched off."""
    barrier = Barrier(ForgetList(VERSION, [choice.as_entry()]))
    return sum(barrier.bars(item.conversation) for item in list_items(settings.archive_dir).items)


def _repeaters(snapshot: Snapshot, chosen: Array) -> Array:
    others = message_runs(snapshot, snapshot.table.visible & ~chosen)
    own = snapshot.origins(message_runs(snapshot, chosen))
    rows = snapshot.run_rows[others].repeat([len(snapshot.run_messages(run)[1]) for run in others.tolist()])
    repeats = np.zeros(len(chosen), bool)
    repeats[rows[np.isin(snapshot.origins(others), own[own != 0])]] = True
    return repeats


def _listed(snapshot: Snapshot, marked: Array) -> list[Listed]:
    table, listed = snapshot.table, []
    for row in marked.nonzero()[0].tolist():
        found, count = table.conversation(row), table[Column.MESSAGE_COUNT].item(row)
        title = mask_text(found.local_title or found.title)
        listed.append(Listed(found.id, title, found.updated_at, count, found.parent_id))
    return sorted(listed, key=lambda own: (-own.updated_at, own.id))
