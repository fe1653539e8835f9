"""Puts fetched messages into a small index in memory, so that the embedded index's own code can work on them."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace
from pyroaring import FrozenBitMap

from chatvault.index.builder import SegmentBuilder
from chatvault.index.entries import Entry, key_for
from chatvault.index.snapshot import Snapshot
from chatvault.index.state import new_segment
from chatvault.model import Conversation, Kind, Message
from chatvault.opensearch.blocks import Block
from chatvault.opensearch.shelf import Shelf
from chatvault.search.screen import Screen
from chatvault.sources.formats import ARCHIVE

_UNFETCHED = Message("", "", Kind.CONTEXT)


def excerpts(shelf: Shelf, rows: Sequence[int], blocks: Iterable[Block], without_gaps: bool = False) -> Screen:
    """Row n there is `rows[n]`. `without_gaps` puts an empty message in the place of each that was not fetched."""
    builder = SegmentBuilder(is_kept=False)
    by_row = {row: list(own) for row, own in groupby(blocks, attrgetter("row"))}
    for serial, row in enumerate(rows, 1):
        version, end = shelf.seen[row].version, 0
        # The path of an archived entry is opened, and this one is not of this machine.
        source = "" if version.source == ARCHIVE else version.source
        # Only one person's conversations are forks of each other, or a colleague's could hide one's own as its copy.
        found, salt = shelf.conversation(row), key_for(shelf.seen[row].owner.encode())
        found.fork_points = tuple(point ^ salt for point in found.fork_points)
        entry = _entry(serial, found, source, version.path, version.count)
        builder.entries.append(entry)
        builder.add_titles(serial, entry.titles)
        for block in (*by_row.get(row, ()), Block(row, version.count, [])):
            if without_gaps:
                builder.add_messages(serial, end, [_UNFETCHED] * (block.first - end))
            salted = [replace(own, origin=own.origin and own.origin ^ salt) for own in block.messages]
            builder.add_messages(serial, block.first, salted)
            end = block.first + len(block.messages)
    if not without_gaps:
        # An empty stand-in for the latest conversation, by whose time ranking tells which sessions are running.
        builder.entries.append(_entry(len(rows) + 1, Conversation("", "", "", shelf.totals[1] or 0, ""), "", "", 0))
    return Screen(_snapshot(builder), reveal=False)


def vocabulary_of(words: Iterable[str]) -> Snapshot:
    builder = SegmentBuilder()
    builder.entries.append(_entry(1, Conversation("", "", "", 0, ""), "", "", 0))
    builder.add_titles(1, [" ".join(words)])
    return _snapshot(builder)


def _entry(serial: int, conversation: Conversation, source: str, path: str, count: int) -> Entry:
    return Entry(
        serial, serial, serial, source, b"", path.encode(), message_count=count, conversation=conversation, listed=True
    )


def _snapshot(builder: SegmentBuilder) -> Snapshot:
    live = FrozenBitMap(entry.serial for entry in builder.entries)
    return Snapshot([new_segment(builder.finish())] if live else [], live)
