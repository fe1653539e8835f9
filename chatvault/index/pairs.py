"""Every occurrence in a segment as one 64-bit integer, word above address, so that one sort gives all postings."""

import numpy as np

from chatvault.index.arrays import Array

_FIRST_CAPACITY = 1 << 14
_GROWTH = 20  # memory that is never touched costs nothing, and few steps mean little copying
_SLICE = 1 << 16


class Pairs:
    """They take most of a worker's memory, so all is done in place."""

    def __init__(self) -> None:
        self._halves: Array = np.empty((_FIRST_CAPACITY, 2), "<u4")
        self._count = 0

    def add(self, numbers: Array | int, addresses: Array) -> None:
        start, self._count = self._count, self._count + len(addresses)
        if self._count > len(self._halves):
            full = len(self._halves)
            larger = np.empty((max(self._count, min(full * _GROWTH, full + (1 << 23))), 2), "<u4")
            larger[:start], self._halves = self._halves[:start], larger
        self._halves[start : self._count, 0], self._halves[start : self._count, 1] = addresses, numbers

    def sorted(self, rows: Array) -> tuple[Array, Array]:
        """Turn provisional word numbers into `rows`. Returns all addresses, by row, and how many each row has."""
        halves, self._halves = self._halves[: self._count], np.empty((0, 2))
        for start in range(0, len(halves), _SLICE):
            numbers = halves[start : start + _SLICE, 1]
            numbers[:] = rows.take(numbers)
        packed = halves.view("<u8").ravel()
        packed.sort()
        row_count = int(rows.max()) + 1 if len(rows) else 0
        bounds = packed.searchsorted(np.arange(row_count + 1, dtype=np.uint64) << np.uint64(32))
        return np.ascontiguousarray(halves[:, 0]), np.diff(bounds)
