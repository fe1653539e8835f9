"""Finds the rows and addresses that a query's probes ask for."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from chatvault.index.arrays import Array, from_bitmap
from chatvault.index.keys import Wanted
from chatvault.index.reading import Reader, Rows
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
    segments = len(reader.address_bases) - 1
    cells = lists.rows.homes * len(keys) + lists.rows.tags
    sizes = np.bincount(cells, reader.counts(lists), segments * len(keys)).reshape(segments, len(keys))

    # The rarest word goes first, and it is the shrinking result that is shifted, never a large bitmap.
    place_of, totals = {key: place for place, key in enumerate(keys)}, sizes.sum(axis=0).tolist()
    order = sorted(((place_of[step.key, step.is_prefix], step.offset) for step in steps), key=lambda s: totals[s[0]])
    by_cell = cells.argsort()
    bounds = cells.take(by_cell).searchsorted(np.arange(sizes.size + 1)).tolist()
    starts, counts, numbers = (
        column.take(by_cell).tolist()
        for column in (lists.starts, lists.counts, reader.common_numbers("words", lists.rows))
    )
    for home in np.flatnonzero(sizes.all(axis=1)).tolist():
        matches, at = None, 0
        for place, offset in order:
            own = range(bounds[home * len(keys) + place], bounds[home * len(keys) + place + 1])
            rare = [(starts[item], counts[item]) for item in own if counts[item]]
            addresses = reader.union(home, rare, [numbers[item] for item in own if not counts[item]])
            matches, at = addresses if matches is None else matches.shift(offset - at) & addresses, offset
            if not matches:
                break
        if matches:
            yield np.add(from_bitmap(matches), reader.address_bases[home] - at, dtype=np.int64)
