"""Rising lists of numbers, stored as their gaps: seven bits to a byte, lowest first, the top bit set on the last.

A rare word comes in bursts, so this takes about two bytes an address where a plain array takes three.
"""

import numpy as np

from chatvault.index.arrays import Array, offsets

_SLICE = 1 << 15  # whose arrays stay in the processor's cache
_TOP_BITS = np.uint64(0x8080808080)
_ONE = np.uint64(1)
_LAST_BITS = np.array([0, *(0x80 << 8 * place for place in range(5))], np.uint64)  # by length
# Each step joins neighbouring groups of bits: the mask of the lower groups, that of the upper, and the gap between.
_STEPS = [
    (np.uint64(lower), np.uint64(upper), np.uint64(gap))
    for lower, upper, gap in ((0x7F007F007F, 0x7F007F00, 1), (0x7F00003FFF, 0x3FFF0000, 2), (0xFFFFFFF, 0x7F << 32, 4))
]


def encode_lists(values: Array, counts: Array) -> tuple[Array, Array]:
    """`values` are 32-bit lists, end to end. Returns their bytes, and where each list starts in them."""
    bounds = offsets(counts)
    gaps = values.copy()
    gaps[1:] -= values[:-1]
    firsts = bounds[:-1].compress(counts > 0)
    gaps[firsts] = values.take(firsts)
    data, starts, size = np.empty(5 * len(gaps) + 8, np.uint8), np.zeros(len(bounds), np.int64), 0
    for first in range(0, len(gaps), _SLICE):
        own = gaps[first : first + _SLICE]
        lengths = np.ones(len(own), np.uint8)
        for bits in (7, 14, 21, 28):
            lengths += (own >= 1 << bits).view(np.uint8)
        words = own.astype(np.uint64)
        for lower, upper, gap in reversed(_STEPS):
            words = words & lower | words << gap & upper
        places = offsets(lengths) + size
        # Each word's unused bytes are overwritten by the words after it.
        _words_at_every_byte(data)[places[:-1]] = words | _LAST_BITS.take(lengths)
        lists = slice(*bounds.searchsorted([first, first + len(own) + 1]))
        starts[lists], size = places.take(bounds[lists] - first), places.item(-1)
    return data[:size], starts


def decode_lists(data: Array, sizes: Array, bases: Array) -> tuple[Array, Array]:
    """The values of lists that take `sizes` bytes each, plus each list's base; and how many values each has."""
    padded = np.empty(len(data) + 8, np.uint8)
    padded[0], padded[1 : len(data) + 1] = 0x80, data
    starts = (padded[: len(data) + 1] >= 0x80).nonzero()[0]
    words = _words_at_every_byte(padded[1:])[starts[:-1]]
    spare = words & _TOP_BITS
    spare ^= spare - _ONE
    words &= spare
    for lower, upper, gap in _STEPS:
        np.bitwise_and(words, upper, out=spare)
        spare >>= gap
        words &= lower
        words |= spare
    totals, bounds = offsets(words.view(np.int64)), starts.searchsorted(offsets(sizes))
    counts, values = bounds[1:] - bounds[:-1], totals[1:]
    values += (bases - totals.take(bounds[:-1])).repeat(counts)
    return values, counts


def _words_at_every_byte(data: Array) -> Array:
    return np.ndarray((len(data) - 7,), "<u8", data, 0, (1,))
