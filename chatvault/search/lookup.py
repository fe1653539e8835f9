"""Finds the rows and addresses that a query's probes ask for."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby

import numpy as np
from pyroaring import BitMap

from chatvault.index.arrays import Array, from_bitmap, offsets, to_bitmap
from chatvault.index.keys import Wanted
from chatvault.index.reading import Lists, Reader, Rows
from chatvault.search.query import Step
from chatvault.search.terms import Look, Probe


def find_rows(reader: Reader, probes: Sequence[Probe]) -> tuple[Rows, Rows]:
    """The words and the parts whose every occurrence is a hit, tagged with their probes."""

    def find(dictionary: str, look: Look) -> Rows:
        numbers = [number for number, probe in enumerate(probes) if probe.look is look for _ in probe.keys]
        wanted = Wanted([key for probe in probes if probe.look is look for key in probe.keys])
        return reader.find(dictionary, wanted).tagged(np.array(numbers, np.int64))

    words = [find("words", Look.WORD)]
    for number, probe in enumerate(probes):
        if probe.look is Look.PREFIX:
            words.append(reader.with_prefix(probe.keys[0]).tagged(np.array([number])))
        elif probe.look is Look.ALL_PARTS:
            holders = reader.holders(reader.find("parts", Wanted(probe.keys)))
            keys = [(holders.homes << 32 | holders.rows)[holders.tags == place] for place in range(len(probe.keys))]
            shared = reduce(lambda left, right: np.intersect1d(left, right, assume_unique=True), keys)
            # The identifier itself is an exact hit already.
            shared = shared[~np.isin(shared, words[0].homes << 32 | words[0].rows)]
            words.append(Rows(shared >> 32, shared & 0xFFFFFFFF, np.full(len(shared), number)))
    return Rows.joined(words), find("parts", Look.PART)


def find_sequence(reader: Reader, steps: Sequence[Step]) -> Iterator[Array]:
    """The addresses at which these steps begin, segment by segment."""
    keys = list(dict.fromkeys((step.key, step.is_prefix) for step in steps))
    whole = [place for place, (_, is_prefix) in enumerate(keys) if not is_prefix]
    found = [reader.find("words", Wanted([keys[place][0] for place in whole])).tagged(np.array(whole, np.int64))]
    found += [reader.with_prefix(key).tagged(np.array([place])) for place, (key, prefix) in enumerate(keys) if prefix]
    lists = reader.lists(Rows.joined(found))
    homes, tags, numbers = lists.rows.homes, lists.rows.tags, reader.common_numbers("words", lists.rows)
    shape = len(reader.address_bases) - 1, len(keys)
    counts = np.bincount(homes * len(keys) + tags, reader.rough_counts(lists, numbers), shape[0] * shape[1])
    counts = counts.reshape(shape)
    has_all: Array = counts.min(axis=1) > 0

    # The rarest word goes first, and it is the shrinking result that is shifted, never a large bitmap.
    place_of, totals = {key: place for place, key in enumerate(keys)}, counts.sum(axis=0).tolist()
    order = sorted(((place_of[step.key, step.is_prefix], step.offset) for step in steps), key=lambda s: totals[s[0]])
    matches: dict[int, BitMap] = {}
    at = None
    for place, offset in order:
        if not has_all.any():
            return
        chosen = (tags == place) & has_all.take(homes)
        for home, addresses in _bitmaps(reader, lists.where(chosen), numbers.compress(chosen)):
            matches[home] = addresses if at is None else matches[home].shift(offset - at) & addresses
            has_all[home] = bool(matches[home])
        at = offset
    for home in has_all.nonzero()[0].tolist():
        yield np.add(from_bitmap(matches[home]), reader.address_bases[home] - at, dtype=np.int64)


def _bitmaps(reader: Reader, lists: Lists, common_numbers: Array) -> Iterator[tuple[int, BitMap]]:
    """For each segment of these rows, the addresses there of any of them."""
    rare, counts = reader.rare_addresses(lists)
    homes, bounds, numbers = lists.rows.homes.tolist(), offsets(counts).tolist(), common_numbers.tolist()
    for home, group in groupby(range(len(homes)), homes.__getitem__):
        items = list(group)
        bitmaps = [reader.bitmap(numbers[item])[1] for item in items if numbers[item] >= 0]
        if len(bitmaps) < len(items):
            bitmaps.append(to_bitmap(rare[bounds[items[0]] : bounds[items[-1] + 1]] - reader.address_bases[home]))
        yield home, bitmaps[0] if len(bitmaps) == 1 else BitMap.union(*bitmaps)
