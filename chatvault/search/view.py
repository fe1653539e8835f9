"""The embedded index's answers to `conversations.Conversations`, and what only it knows about files."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress

from chatvault.index.entries import Column, Entry, Flag, key_for
from chatvault.index.snapshot import Snapshot
from chatvault.model import Conversation
from chatvault.search.activity import Activity, count_activity
from chatvault.search.conversations import Listed, resolve_among
from chatvault.search.corrections import with_corrections_named
from chatvault.search.engine import search
from chatvault.search.filters import allowed_rows
from chatvault.search.forks import Forks
from chatvault.search.fusion import Sense
from chatvault.search.inventory import Inventory
from chatvault.search.ordering import best_first
from chatvault.search.request import Filters, Page, Request
from chatvault.search.screen import Screen, StoredMessage


class View:
    def __init__(self, snapshot: Snapshot, reveal: bool = False) -> None:
        self.snapshot = snapshot
        self.screen = Screen(snapshot, reveal)
        self._table = snapshot.table
        self._forks = Forks(snapshot)

    @cached_property
    def count(self) -> int:
        return int(self._table.visible.sum())

    @cached_property
    def last_updated(self) -> int | None:
        return int(self._table[Column.UPDATED_AT][self._table.visible].max()) if self.count else None

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.snapshot)

    def search(self, request: Request, sense: Sense | None = None) -> Page:
        page = search(self.snapshot, self._forks, request, sense)
        for match in page.matches:
            match.snippets = self.screen.snippets(match.row, match.snippets)
        return with_corrections_named(self, page)

    def by_time(self, filters: Filters, oldest_first: bool, offset: int, limit: int) -> Listed:
        allowed, notes = allowed_rows(self._table, filters)
        rows = best_first(self._table, allowed.nonzero()[0])
        return Listed((rows[::-1] if oldest_first else rows)[offset : offset + limit].tolist(), len(rows), notes)

    def activity(self, filters: Filters, edges: Sequence[int]) -> Activity:
        return count_activity(self._table, filters, edges)

    def conversation(self, row: int) -> Conversation:
        return self.screen.conversation(row)

    def entry(self, row: int) -> Entry:
        return self._table.entry(row)

    def source(self, row: int) -> str:
        return self._table.texts("source")[row]

    def message_count(self, row: int) -> int:
        return int(self._table[Column.MESSAGE_COUNT][row])

    def messages(self, row: int, start: int = 0) -> Iterator[StoredMessage]:
        return (self.screen.message(row, place) for place in self.snapshot.places(row, start))

    def ids(self) -> list[str]:
        return list(compress(self._table.texts("id"), self._table.visible.tolist()))

    def subagents(self, conversation_id: str) -> list[str]:
        rows = self._table.rows_where(Column.PARENT_KEY, key_for(conversation_id.encode()))
        return sorted(self._table.texts("id")[row] for row in rows if self._table.visible[row])

    def find(self, conversation_id: str) -> int | None:
        rows = self._table.rows_where(Column.ID_KEY, key_for(conversation_id.encode()))
        return next((row for row in rows if self._table.visible[row] or self._table.documents[row]), None)

    def resolve(self, given: str) -> int:
        return resolve_among(self, given, self.ids)

    @property
    def folders(self) -> set[str]:
        return self._table.folders

    def counts_by_source(self) -> Counter[tuple[str, str]]:
        """By name and root."""
        origins = zip(self._table.texts("source"), self._table.texts("root"), strict=True)
        return Counter(compress(origins, self._table.visible.tolist()))

    def troubled(self, flag: Flag) -> list[int]:
        rows: list[int] = self._table.flagged(flag).nonzero()[0].tolist()
        return rows

    @property
    def duplicates(self) -> dict[int, int]:
        """Rows hidden by a newer file with the same id, each with the row that hides it."""
        return self._table.shadowed

    def path(self, row: int) -> str:
        return os.fsdecode(self._table.entry(row).path)
