"""Reads the dictionaries and postings of all segments of a snapshot at once.

A call to numpy costs as much as some hundred items do. So each segment is only asked to search or to fetch, and all
arithmetic is done on the answers of all segments together.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pyroaring import BitMap

from chatvault.index.arrays import Array, join, offsets, ranges
from chatvault.index.keys import MAX_KEY, Wanted, as_strings
from chatvault.index.postings import POSITION_BITS, ROW_GROUP_BITS, decode_lists
from chatvault.index.segment import Segment


class Rows(NamedTuple):
    """Rows of a dictionary, in order of their segments. A tag says who asked for the row."""

    homes: Array
    rows: Array
    tags: Array

    def where(self, mask: Array) -> "Rows":
        places = mask.nonzero()[0]
        return self if len(places) == len(mask) else Rows(self.homes[places], self.rows[places], self.tags[places])

    def tagged(self, tags: Array) -> "Rows":
        return Rows(self.homes, self.rows, tags.take(self.tags))

    @staticmethod
    def joined(several: Sequence["Rows"]) -> "Rows":
        several = [rows for rows in several if len(rows.rows)] or [NO_ROWS]
        if len(several) == 1:
            return several[0]
        homes, rows, tags = map(np.concatenate, zip(*several, strict=True))
        order = homes.argsort(kind="stable")
        return Rows(homes.take(order), rows.take(order), tags.take(order))


NO_ROWS = Rows(*[np.empty(0, np.int64)] * 3)


class Lists(NamedTuple):
    """Where the addresses of some rows of words are."""

    rows: Rows
    starts: Array  # in the lists of gaps
    sizes: Array  # there, in bytes; 0 for a common word

    def where(self, mask: Array) -> "Lists":
        return Lists(self.rows.where(mask), self.starts.compress(mask), self.sizes.compress(mask))


class Tallies(NamedTuple):
    sizes: Array  # of each tally
    runs: Array
    counts: Array
    means: Array  # the mean weight of the occurrences, in `WEIGHT_STEP`s


class Reader:
    def __init__(self, segments: Sequence[Segment], run_bases: Sequence[int], passage_bases: Sequence[int]) -> None:
        self._segments = segments
        self._run_bases = np.array(run_bases)
        self.address_bases = np.array(passage_bases) << POSITION_BITS
        self._homes = np.arange(len(segments) + 1)
        self._columns: dict[str, list[Array]] = {}

    def find(self, dictionary: str, wanted: Wanted) -> Rows:
        """The rows of these keys in `words` or `parts`, tagged with the places of the keys."""
        if not wanted.tables or not self._segments:
            return NO_ROWS
        found = []
        for table, width, bounds in wanted.tables:
            own = np.array([keys.searchsorted(bounds) for keys in self._column(f"{dictionary}.{width}")])
            found.append(own + self._firsts[dictionary][:, table, None])
        bounds = (np.concatenate(found, axis=1) if len(found) > 1 else found[0]).ravel()
        counts = bounds[1::2] - bounds[::2]
        cells = counts.nonzero()[0]
        counts = counts.take(cells)
        rows, cells = ranges(bounds.take(2 * cells), counts), cells.repeat(counts)
        return Rows(cells // len(wanted.order), rows, wanted.order[cells % len(wanted.order)])

    def holders(self, parts: Rows) -> Rows:
        """The rows of the identifiers that have these parts."""
        if not len(parts.rows):
            return NO_ROWS
        starts, ends = self._take("parts.starts", parts.homes, parts.rows[:, None] + [0, 1]).astype(np.int64).T
        rows, counts = self._decode("parts.holders", Lists(parts, starts, ends - starts), np.zeros_like(starts))
        return Rows(parts.homes.repeat(counts), rows, parts.tags.repeat(counts))

    def lists(self, rows: Rows) -> Lists:
        if not len(rows.rows):
            return Lists(rows, rows.rows, rows.rows)
        both = rows.rows[:, None] + [0, 1]
        groups = self._take("rare.groups", rows.homes, both >> ROW_GROUP_BITS)
        starts, ends = np.add(groups, self._take("rare.starts", rows.homes, both), dtype=np.int64).T
        return Lists(rows, starts, ends - starts)

    def rare_addresses(self, lists: Lists) -> tuple[Array, Array]:
        """The snapshot-wide addresses of the rare words among these, one list after another, and each one's count."""
        return self._decode("rare.gaps", lists, self.address_bases.take(lists.rows.homes))

    def common_numbers(self, dictionary: str, rows: Rows) -> Array:
        """The snapshot-wide number of each row that is common, and -1 for the others."""
        keys, wanted = self._common_keys, rows.homes << 33 | rows.rows | (dictionary == "parts") << 32
        numbers = keys.searchsorted(wanted)
        return np.where(keys.take(numbers) == wanted, numbers, -1)

    def by_tally(self, dictionary: str, rows: Rows) -> tuple[Rows, Array, Rows]:
        """The rows that have a tally, their common numbers, and the other rows."""
        numbers = self.common_numbers(dictionary, rows) if len(rows.rows) else rows.rows
        has_tally = self._tally_spans[1][numbers] > 0
        if not np.count_nonzero(has_tally):
            return NO_ROWS, NO_ROWS.rows, rows
        return rows.where(has_tally), numbers[has_tally], rows.where(~has_tally)

    def tallies(self, numbers: Array) -> Tallies:
        """For common rows in order of their segments: the runs that hold each, and how much of it."""
        homes, (starts, sizes) = self._common_keys.take(numbers) >> 33, self._tally_spans[:, numbers]
        bounds, places = offsets(sizes).take(self._bounds(homes)).tolist(), ranges(starts, sizes)
        runs, counts, means = (self._fetch(f"tally.{name}", bounds, places) for name in ("runs", "counts", "means"))
        numbers = self._run_bases.take(homes).repeat(sizes)
        numbers += runs
        return Tallies(sizes, numbers, counts, means)

    def bitmap(self, number: int) -> tuple[int, BitMap]:
        """A common word's segment, and its addresses there."""
        home = self._common_keys.item(number) >> 33
        return home, self._segments[home].bitmap(number - self._common_bases[home])

    def rough_counts(self, lists: Lists, common_numbers: Array) -> Array:
        """About how often each row's word occurs, in deleted messages too. Never 0."""
        return np.where(lists.sizes, (lists.sizes + 1) >> 1, self._common_counts.take(common_numbers))

    def with_prefix(self, prefix: bytes) -> Rows:
        return self.find("words", Wanted.prefix(prefix))

    def keys_with_prefix(self, prefix: bytes, shortest: int = 0, longest: int = MAX_KEY) -> Array:
        """Table by table and then segment by segment, so for one segment in the order of `with_prefix`."""
        found = []
        for _, width, bounds in Wanted.prefix(prefix, shortest, longest).tables:
            own = [keys[slice(*keys.searchsorted(bounds))] for keys in self._column(f"words.{width}")]
            if len(keys := as_strings(join(own, bounds.dtype))):
                lengths = np.strings.str_len(keys)
                found.append(keys[(lengths >= shortest) & (lengths <= longest)])
        return np.concatenate(found) if found else np.empty(0, "S1")

    def _column(self, name: str) -> list[Array]:
        if name not in self._columns:
            self._columns[name] = [segment.columns[name] for segment in self._segments]
        return self._columns[name]

    def _bounds(self, homes: Array) -> list[int]:
        bounds: list[int] = homes.searchsorted(self._homes).tolist()
        return bounds

    def _fetch(self, name: str, bounds: list[int], places: Array) -> Array:
        """Items of one column. Segment n is asked for those from `bounds[n]` to `bounds[n + 1]`."""
        spans = zip(self._column(name), pairwise(bounds), strict=True)
        found = [column.take(places[start:end]) for column, (start, end) in spans if start < end]
        return np.concatenate(found) if found else places

    def _take(self, name: str, homes: Array, places: Array) -> Array:
        return self._fetch(name, self._bounds(homes), places)

    def _decode(self, name: str, lists: Lists, bases: Array) -> tuple[Array, Array]:
        if not np.count_nonzero(lists.sizes):
            return lists.sizes[:0], lists.sizes
        bounds = offsets(lists.sizes).take(self._bounds(lists.rows.homes)).tolist()
        return decode_lists(self._fetch(name, bounds, ranges(lists.starts, lists.sizes)), lists.sizes, bases)

    @cached_property
    def _firsts(self) -> dict[str, Array]:
        return {name: np.array(self._column(f"{name}.firsts")) for name in ("words", "parts")}

    @cached_property
    def _common_bases(self) -> list[int]:
        bases: list[int] = offsets(np.array([len(rows) for rows in self._column("common.rows")], np.int64)).tolist()
        return bases

    @cached_property
    def _common_keys(self) -> Array:
        """Segment and row of all that is common, in order. A last, impossible key ends every search and is item -1."""
        keys = [rows | home << 33 for home, rows in enumerate(self._column("common.rows"))]
        return join([*keys, np.array([1 << 62])], np.int64)

    @cached_property
    def _common_counts(self) -> Array:
        return join([*self._column("common.counts"), np.zeros(1)], np.int64)

    @cached_property
    def _tally_spans(self) -> Array:
        every = self._column("tally.starts")
        starts, ends = (join([*(own[side] for own in every), np.zeros(1)], np.int64) for side in np.s_[:-1, 1:])
        return np.array([starts, ends - starts])
