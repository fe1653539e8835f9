"""Where each word stands.

An *address* is `passage * 256 + position`. A long message fills consecutive passages, and at least one address stays
empty between messages. So the next word is always at the next address, a phrase is a shift and an intersection, and
`address >> 8` is the passage that ranking scores.

A common word's addresses are a roaring bitmap. It also has a *tally*, its count in each run, so that conversations
can be matched and counted without visiting every occurrence. A rare word's addresses are a plain array.
"""

import numpy as np
from pyroaring import BitMap

from chatvault.index.arrays import Array, join, narrowed, offsets, ranges, to_bitmap
from chatvault.index.blocks import Blobs, write_blobs
from chatvault.index.sections import SectionReader, SectionWriter

POSITION_BITS = 8
PASSAGE_WORDS = 1 << POSITION_BITS
# Below this many occurrences in a segment, a bitmap's headers cost more than it saves.
COMMON = 768
# A tally that is nearly as long as the addresses spares nothing.
_MIN_OCCURRENCES_PER_RUN = 3


def write_postings(
    sections: SectionWriter, addresses: Array, counts: Array, passage_runs: Array, passage_weights: Array
) -> None:
    """`addresses` are sorted by row and then by address; `counts` says how many each row has."""
    is_common = counts >= COMMON
    rare = addresses.compress((~is_common).repeat(counts))
    sections.add("rare.starts", narrowed(offsets(np.where(is_common, 0, counts))))
    sections.add("rare.low", rare.astype(np.uint16))
    sections.add("rare.high", narrowed(rare >> 16))

    starts, rows = offsets(counts), is_common.nonzero()[0]
    bitmaps, tally_runs, tally_counts, tally_weights = [], [], [], []
    for row in rows.tolist():
        own = addresses[starts[row] : starts[row + 1]]
        bitmap = to_bitmap(own)
        bitmap.run_optimize()
        bitmaps.append(bitmap.serialize())
        passages = np.right_shift(own, POSITION_BITS, dtype=np.int64)
        runs = passage_runs.take(passages)
        firsts = np.concatenate(([0], (runs[1:] != runs[:-1]).nonzero()[0] + 1))
        if len(own) < _MIN_OCCURRENCES_PER_RUN * len(firsts):
            firsts = firsts[:0]
        tally_runs.append(runs.take(firsts))
        tally_counts.append(np.diff(firsts, append=len(own)))
        tally_weights.append(np.add.reduceat(passage_weights.take(passages), firsts))
    write_blobs(sections, "common", bitmaps)
    sections.add("common.rows", rows)
    sections.add("common.counts", counts[rows])
    sections.add("tally.starts", offsets(np.array([len(runs) for runs in tally_runs], np.int64)))
    sections.add("tally.runs", narrowed(join(tally_runs, np.int64)))
    sections.add("tally.counts", narrowed(join(tally_counts, np.int64)))
    # Ranking saturates long before half precision does.
    sections.add("tally.weights", join(tally_weights, np.float32).clip(max=60_000).astype(np.float16))


class PostingsReader:
    def __init__(self, sections: SectionReader) -> None:
        self._sections = sections
        self._starts = sections["rare.starts"]
        self._bitmaps = Blobs.open(sections, "common")

    def rare_counts(self, rows: Array) -> Array:
        """How many addresses each row has in the plain arrays: none if the word is common."""
        counts: Array = np.subtract(self._starts.take(rows + 1), self._starts.take(rows), dtype=np.int64)
        return counts

    def rare_addresses(self, rows: Array, counts: Array) -> Array:
        places = ranges(self._starts.take(rows), counts)
        addresses: Array = np.left_shift(self._sections["rare.high"].take(places), 16, dtype=np.int64)
        addresses |= self._sections["rare.low"].take(places)
        return addresses

    def common_numbers(self, rows: Array) -> Array:
        """The numbers by which the methods below know these common rows."""
        return self._sections["common.rows"].searchsorted(rows)

    def bitmap(self, number: int) -> BitMap:
        return BitMap.deserialize(self._bitmaps[number])  # type: ignore[arg-type]  # any buffer will do

    def tally(self, number: int) -> tuple[Array, Array, Array] | None:
        """The runs that hold a common word, its count in each, and that count weighted by kind of message."""
        sections = self._sections
        start, end = sections["tally.starts"][number : number + 2].tolist()
        if start == end:
            return None
        return (
            sections["tally.runs"][start:end],
            sections["tally.counts"][start:end],
            sections["tally.weights"][start:end],
        )

    def count(self, rows: Array) -> Array:
        """How often each row's word occurs."""
        counts = self.rare_counts(rows)
        common = counts == 0
        counts[common] = self._sections["common.counts"].take(self.common_numbers(rows[common]))
        return counts

    def union(self, rows: Array) -> BitMap:
        counts = self.rare_counts(rows)
        bitmaps = [self.bitmap(number) for number in self.common_numbers(rows[counts == 0]).tolist()]
        if len(bitmaps) < len(rows):
            bitmaps.append(to_bitmap(np.sort(self.rare_addresses(rows, counts))))
        return bitmaps[0] if len(bitmaps) == 1 else BitMap.union(BitMap(), *bitmaps)
