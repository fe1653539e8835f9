"""Fetches whole conversations, as many as one answer can afford."""

from collections.abc import Sequence

from chatvault.opensearch.blocks import blocks_of, holding
from chatvault.opensearch.client import Json
from chatvault.opensearch.excerpts import excerpts
from chatvault.opensearch.queries import any_of, between, where
from chatvault.opensearch.shelf import Shelf
from chatvault.search.screen import Screen

BUDGET_BYTES = 16 << 20
MOST_CONVERSATIONS = 500
LONG_BYTES = 4 << 20  # of a longer conversation, only parts are fetched
_OPENING = 20  # messages
_FOCUSES = 10
_BEFORE, _AFTER = 20, 200  # messages around each


class Loader:
    def __init__(self, shelf: Shelf, notes: list[str], long_bytes: int = LONG_BYTES) -> None:
        """What is left out is added to `notes`."""
        self._shelf, self.notes, self._long_bytes = shelf, notes, long_bytes

    def affordable(
        self, query: Json, order: list[object], offset: int = 0, most: int = MOST_CONVERSATIONS
    ) -> tuple[list[int], int]:
        """The first conversations that fit the budget, and how many there are in all."""
        found, size = self._shelf.page(query, order, offset, most), 0
        for count, row in enumerate(found.rows):
            size += min(self._shelf.seen[row].version.size, self._long_bytes)
            if count and size > BUDGET_BYTES:
                return found.rows[:count], found.total
        return found.rows, found.total

    def load(self, rows: Sequence[int], focus: Json | None = None) -> Screen:
        """Of a long conversation, its start, its end, and the surroundings of the words that best match `focus`."""
        wanted = {row: any_of(*map(holding, self._spans(row, focus))) for row in rows}
        return excerpts(self._shelf, rows, blocks_of(self._shelf, wanted), without_gaps=True)

    def _spans(self, row: int, focus: Json | None) -> list[range]:
        seen = self._shelf.seen[row]
        every = range(seen.version.count)
        if seen.version.size <= self._long_bytes:
            return [every]
        parts = "start, end and best matches" if focus else "start and end"
        note = f"Of conversations over {self._long_bytes >> 20} MB, only the {parts} were examined."
        self.notes += [note] if note not in self.notes else []
        if focus is None:
            return [every[:_OPENING], every[-max(1, len(every) * self._long_bytes // seen.version.size) :]]
        search = {"query": where(focus, between("first", 0, None)), "sort": ["_score", {"first": "desc"}]}
        (reply,) = self._shelf.lens.contents([seen], search | {"size": _FOCUSES, "_source": False})
        firsts = [hit["sort"][1] for hit in reply["hits"]["hits"]]
        return [every[:_OPENING], every[-_OPENING:], *(every[max(0, at - _BEFORE) : at + _AFTER] for at in firsts)]
