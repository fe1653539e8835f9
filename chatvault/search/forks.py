"""A fork or a resumed session repeats another's messages. What they share is one hit, and belongs to the older."""

from functools import cached_property

import numpy as np

from chatvault.index.arrays import Array, changes, join
from chatvault.index.entries import Column, key_for
from chatvault.index.segment import TITLE_INDEX
from chatvault.index.snapshot import Snapshot
from chatvault.search.hits import Hits, Occurrences


class Copies:
    """The passages, in order, that repeat a passage of another matching conversation, and which that is."""

    def __init__(self, passages: Array, originals: Array) -> None:
        order = passages.argsort()
        self._passages, self._originals = passages[order], originals[order]

    def originals_of(self, passages: Array) -> Array:
        """For each passage, the conversation that it was copied from, or -1."""
        if not len(self._passages):
            return np.full(len(passages), -1)
        places = self._passages.searchsorted(passages)
        return np.where(
            self._passages.take(places, mode="clip") == passages, self._originals.take(places, mode="clip"), -1
        )

    def removed_from(self, found: Occurrences) -> Occurrences:
        return found.where(self.originals_of(found.passages) < 0) if len(self._passages) else found

    def folded(self, hits: Hits) -> dict[int, int]:
        """The conversations that match only through copies, each with one that it repeats."""
        if not len(self._passages):
            return {}
        passage_rows = hits.snapshot.passage_rows
        is_waiting = np.zeros(len(hits.snapshot.table) + 1, bool)
        is_waiting[passage_rows.take(self._passages)] = True
        # Most forks have a rare word of their own.
        passages = hits.loaded(hits.telling_terms & hits.matching_terms, is_waiting).passages
        is_waiting[passage_rows.take(passages.compress(self.originals_of(passages) < 0))] = False
        if not len(waiting := is_waiting.nonzero()[0]):
            return {}
        folded: dict[int, int] = {}
        # Nearly every fork has a stop word of its own, so those count only where nothing else matches.
        for terms in (hits.telling_terms, ~hits.telling_terms):
            found = hits.occurrences(terms & hits.matching_terms, waiting)
            rows, originals = passage_rows[found.passages], self.originals_of(found.passages)
            only_copies = ~np.isin(rows, rows[originals < 0])
            folded.update(zip(rows[only_copies].tolist(), originals[only_copies].tolist(), strict=True))
            if not len(waiting := np.setdiff1d(waiting, rows)):
                break
        for row, original in folded.items():
            while original in folded:
                original = folded[row] = folded[original]
        return folded


class Forks:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._passages: dict[int, tuple[Array, Array]] = {}
        self._copies: dict[tuple[int, ...], tuple[Array, Array]] = {}

    @cached_property
    def _families(self) -> list[list[int]]:
        """Conversations that share a message at which a copy can begin, the oldest first."""
        table = self._snapshot.table
        pairs = np.concatenate([np.empty((0, 2), np.uint64), *(s.entries.fork_points for s in self._snapshot.segments)])
        row_of_serial = np.full(self._snapshot.serial_limit, -1)
        row_of_serial[table[Column.SERIAL][table.visible]] = table.visible.nonzero()[0]
        pairs = pairs[row_of_serial[pairs[:, 0]] >= 0]
        pairs = pairs[pairs[:, 1].argsort()]
        rows = row_of_serial[pairs[:, 0]]
        family_of: dict[int, set[int]] = {}
        for place in (~changes(pairs[:, 1])).nonzero()[0].tolist():
            both = rows[place - 1 : place + 1].tolist()
            family = set(both).union(*(family_of.get(row, ()) for row in both))
            family_of.update(dict.fromkeys(family, family))
        ages = table[Column.UPDATED_AT], table[Column.MESSAGE_COUNT], table[Column.ID_KEY]
        families = {min(family): family for family in family_of.values()}
        return [sorted(family, key=lambda row: [age[row] for age in ages]) for family in families.values()]

    def copies(self, matched: Array) -> Copies:
        found = [self._copies_among(tuple(filter(matched.item, family))) for family in self._families]
        return Copies(join([passages for passages, _ in found], np.int64), join([rows for _, rows in found], np.int64))

    def _copies_among(self, rows: tuple[int, ...]) -> tuple[Array, Array]:
        if len(rows) < 2:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        if rows not in self._copies:
            passages, origins = zip(*map(self._passages_of, rows), strict=True)
            holders = np.repeat(rows, [len(own) for own in passages])
            every = np.concatenate(origins)
            _, firsts, groups = np.unique(every, return_index=True, return_inverse=True)
            originals = holders[firsts[groups]]
            copied = (originals != holders) & (every != 0)
            if len(self._copies) > 10 * len(self._families):
                self._copies = {}
            result = self._copies[rows] = np.concatenate(passages)[copied], originals[copied]
            return result
        return self._copies[rows]

    def _passages_of(self, row: int) -> tuple[Array, Array]:
        """A conversation's passages, and the origin of the message of each."""
        if row not in self._passages:
            snapshot, passages, origins = self._snapshot, [], []
            for run in snapshot.runs_of(row).tolist():
                segment, numbers = snapshot.run_messages(run)
                passages.append(np.arange(*snapshot.run_passages[run : run + 2]))
                if snapshot.run_indexes[run] == TITLE_INDEX:
                    origins.append(np.full(len(passages[-1]), key_for(snapshot.table.texts("title")[row].encode())))
                else:
                    sizes = np.diff(segment.columns["message.passages"][numbers.start : numbers.stop + 1])
                    origins.append(segment.columns["message.origins"][numbers.start : numbers.stop].repeat(sizes))
            self._passages[row] = join(passages, np.int64), join(origins, np.uint64)
        return self._passages[row]
