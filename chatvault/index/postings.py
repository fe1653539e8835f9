"""Where each word stands.

An *address* is `passage * 128 + position`. A long message fills consecutive passages, and at least one address stays
empty between messages. So the next word is always at the next address, a phrase is a shift and an intersection, and
`address >> 7` is the passage that ranking scores.

A common word's addresses are a roaring bitmap. It also has a *tally*, its count in each run, so that conversations
can be matched and counted without visiting every occurrence; so has a common part of identifiers. A rare word's
addresses are a list of gaps.
"""

from typing import NamedTuple

import numpy as np

from chatvault.index.arrays import Array, changes, join, narrowed, offsets, ranges, to_bitmap
from chatvault.index.blocks import BlobWriter
from chatvault.index.gaps import encode_lists
from chatvault.index.sections import SectionWriter
from chatvault.index.weights import WEIGHT_STEP

POSITION_BITS = 7
PASSAGE_WORDS = 1 << POSITION_BITS
# Below this many occurrences in a segment, a bitmap's headers cost more than it saves.
COMMON = 768
# The rare words of this many rows take fewer than 2^16 bytes, so a start within the group takes two.
ROW_GROUP_BITS = 4
# A tally that is nearly as long as the addresses spares nothing.
_MIN_OCCURRENCES_PER_RUN = 3


class Parts(NamedTuple):
    """For each part of an identifier, the rows of the words that have it."""

    starts: Array
    holders: Array


def write_postings(
    sections: SectionWriter, addresses: Array, counts: Array, parts: Parts, passage_runs: Array, passage_weights: Array
) -> None:
    """`addresses` are sorted by row and then by address; `counts` says how many each row has."""
    is_common = counts >= COMMON
    gaps, rare_starts = encode_lists(addresses.compress((~is_common).repeat(counts)), np.where(is_common, 0, counts))
    groups = rare_starts[:: 1 << ROW_GROUP_BITS]
    sections.add("rare.groups", narrowed(groups))
    sections.add(
        "rare.starts", (rare_starts - groups.repeat(1 << ROW_GROUP_BITS)[: len(rare_starts)]).astype(np.uint16)
    )
    sections.add("rare.gaps", gaps)
    holders, holder_starts = encode_lists(parts.holders.astype(np.uint32), np.diff(parts.starts))
    sections.add("parts.starts", narrowed(holder_starts))
    sections.add("parts.holders", holders)

    starts, tallies, bitmaps = offsets(counts), _TallyWriter(passage_runs, passage_weights), BlobWriter()
    rows = is_common.nonzero()[0]
    for row in rows.tolist():
        own = addresses[starts[row] : starts[row + 1]]
        bitmaps.add(to_bitmap(own).serialize())
        tallies.add(own, is_sorted=True)
    part_counts = np.diff(offsets(counts.take(parts.holders)).take(parts.starts))
    part_rows = (part_counts >= 2 * COMMON).nonzero()[0]
    for row in part_rows.tolist():
        holders = parts.holders[parts.starts[row] : parts.starts[row + 1]]
        tallies.add(addresses.take(ranges(starts.take(holders), counts.take(holders))), is_sorted=False)
    bitmaps.write(sections, "common")
    sections.add("common.rows", np.concatenate((rows, part_rows | 1 << 32)))
    sections.add("common.counts", np.concatenate((counts[rows], part_counts[part_rows])))
    tallies.write(sections)


class _TallyWriter:
    def __init__(self, passage_runs: Array, passage_weights: Array) -> None:
        # Run and weight in one number, so that each occurrence needs one look-up.
        self._packed = passage_runs.astype(np.uint32) << 8 | np.rint(passage_weights / WEIGHT_STEP).astype(np.uint32)
        self._runs: list[Array] = []
        self._counts: list[Array] = []
        self._means: list[Array] = []

    def add(self, addresses: Array, is_sorted: bool) -> None:
        packed = self._packed.take(np.right_shift(addresses, POSITION_BITS, dtype=np.intp))
        if not is_sorted:
            packed.sort()
        runs = packed >> 8
        firsts = changes(runs).nonzero()[0]
        if len(addresses) < _MIN_OCCURRENCES_PER_RUN * len(firsts):
            firsts = firsts[:0]
        counts = np.diff(firsts, append=len(addresses))
        self._runs.append(runs.take(firsts))
        self._counts.append(counts)
        self._means.append(np.rint(np.add.reduceat(packed & 255, firsts, dtype=np.int64) / counts))

    def write(self, sections: SectionWriter) -> None:
        # A count takes one byte. A larger one is spread over several items, which a reader adds up anyway.
        counts = join(self._counts, np.int64)
        items = (counts + 254) // 255
        bounds = offsets(items)
        small = np.full(bounds[-1], 255, np.uint8)
        small[bounds[:-1]] = counts - 255 * (items - 1)
        sections.add("tally.starts", bounds.take(offsets(np.array([len(runs) for runs in self._runs], np.int64))))
        sections.add("tally.runs", narrowed(join(self._runs, np.int64)).repeat(items))
        sections.add("tally.counts", small)
        sections.add("tally.means", join(self._means, np.uint8).repeat(items))
