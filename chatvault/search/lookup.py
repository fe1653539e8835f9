"""Finds, in one segment, the rows and addresses that a query's probes ask for."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from pyroaring import BitMap

from chatvault.index.arrays import Array, from_bitmap, join
from chatvault.index.keys import Wanted
from chatvault.index.segment import Segment
from chatvault.search.terms import Look, Probe


class Lookup:
    """Arranged once, so that each segment answers all probes in a fixed number of numpy calls."""

    def __init__(self, probes: Sequence[Probe]) -> None:
        self._probes = probes
        self._numbers = {look: [n for n, probe in enumerate(probes) if probe.look is look] for look in Look}
        self._words, self._parts = (
            (Wanted([probes[n].steps[0].key for n in self._numbers[look]]), np.array(self._numbers[look], np.int64))
            for look in (Look.WORD, Look.PART)
        )
        self._steps = {
            n: Wanted([step.key for step in probes[n].steps])
            for n in self._numbers[Look.ALL_PARTS] + self._numbers[Look.SEQUENCE]
        }

    def rows(self, segment: Segment) -> tuple[Array, Array]:
        """The rows whose every address is a hit, and the probe that found each."""
        rows, probes = [], []
        for (wanted, numbers), find in ((self._words, segment.word_rows), (self._parts, segment.holder_rows)):
            if len(numbers):
                found, places = find(wanted)
                rows.append(found)
                probes.append(numbers.take(places))
        for number in self._numbers[Look.PREFIX]:
            rows.append(segment.prefix_rows(self._probes[number].steps[0].key))
            probes.append(np.full(len(rows[-1]), number))
        for number in self._numbers[Look.ALL_PARTS]:
            found, places = segment.holder_rows(self._steps[number])
            holders = [found[places == place] for place in range(len(self._probes[number].steps))]
            shared = reduce(lambda left, right: np.intersect1d(left, right, assume_unique=True), holders)
            # The identifier itself has been counted as an exact hit.
            rows.append(np.setdiff1d(shared, join(rows[:1], np.int64), assume_unique=True))
            probes.append(np.full(len(rows[-1]), number))
        return join(rows, np.int64), join(probes, np.int64)

    def sequences(self, segment: Segment) -> list[tuple[int, Array]]:
        """For each probe of several steps, the addresses at which it begins."""
        found = ((number, self._sequence(segment, number)) for number in self._numbers[Look.SEQUENCE])
        return [(number, from_bitmap(starts)) for number, starts in found if starts]

    def _sequence(self, segment: Segment, number: int) -> BitMap | None:
        steps = self._probes[number].steps
        found, places = segment.word_rows(self._steps[number])
        rows = [
            segment.prefix_rows(step.key) if step.is_prefix else found[places == place]
            for place, step in enumerate(steps)
        ]
        if not all(map(len, rows)):
            return None
        sizes = np.bincount(places, segment.postings.count(found), len(steps))
        # The rarest word goes first, and it is the shrinking result that is shifted, never a large bitmap.
        first, *others = sorted(range(len(steps)), key=lambda place: (steps[place].is_prefix, sizes[place]))
        matches, offset = segment.postings.union(rows[first]), steps[first].offset
        for place in others:
            matches = matches.shift(steps[place].offset - offset) & segment.postings.union(rows[place])
            offset = steps[place].offset
            if not matches:
                return None
        return matches.shift(-offset)
