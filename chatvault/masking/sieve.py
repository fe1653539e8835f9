"""Picks out of a text, with array operations alone, the few places that Python code has to look at.

It may let a harmless word through, which only costs time.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

_WINDOW = 1 << 17  # its arrays stay in the processor's cache
_OVERLAP = 256
_PADDING = bytes(8)
_HASH_BITS = 16
_MULTIPLIER = 0x9E3779B97F4A7C15
# A letter's code is its place in the alphabet, and has this bit where it begins a part of a name. All else is 0.
_BEGINS = 32
_EACH_BYTE = 0x0101010101010101


class Spellings(NamedTuple):
    """Some texts as the index has split them. Their distinct words are a tenth as much to look through."""

    texts: list[bytes]
    joined: bytes  # by line breaks
    starts: Array  # of each word there
    numbers: Array  # of each word, its spelling
    distinct: bytes  # the spellings, with gaps between them
    offsets: Array  # of each spelling there

    def uses(self, places: list[int]) -> Iterator[tuple[int, int]]:
        """For rising places in `distinct`, each place in `joined` that is the same, with the former's number."""
        given = np.array(places, np.int64)
        owners = self.offsets.searchsorted(given, "right") - 1
        counts = np.bincount(owners, minlength=len(self.offsets))
        words = (counts > 0).take(self.numbers).nonzero()[0]
        numbers = self.numbers.take(words)
        shifts = self.starts.take(words) - self.offsets.take(numbers)
        columns = shifts, owners.searchsorted(numbers), counts.take(numbers)
        for shift, first, count in zip(*(column.tolist() for column in columns), strict=True):
            for number in range(first, first + count):
                yield places[number] + shift, number


class _Keys:
    """A set of integers, each made of a few bytes. A hash table turns most others away before they are searched for."""

    def __init__(self, keys: Iterable[bytes], size: int) -> None:
        self._sorted = np.sort(np.array(list(keys), f"S{size}").view(f"<u{size}"))
        self._table = np.zeros(1 << _HASH_BITS, bool)
        self._table[self._hashes(self._sorted)] = True

    def among(self, keys: Array) -> Array:
        """The places of those that are in the set."""
        places = self._table.take(self._hashes(keys)).nonzero()[0]
        if not len(places):
            return places
        keys = keys.take(places)
        return places.compress(self._sorted.take(self._sorted.searchsorted(keys), mode="clip") == keys)

    @staticmethod
    def _hashes(keys: Array) -> Array:
        bits = keys.itemsize * 8
        hashes: Array = keys * (_MULTIPLIER >> 64 - bits)
        hashes >>= bits - _HASH_BITS
        return hashes


class _Heads:
    def __init__(self, heads: Iterable[bytes]) -> None:
        self._by_size = _by_size(listed := list(heads))
        self._first_two = _pairs(head[:2] for head in listed)

    def among(self, data: bytes, starts: Array) -> Array:
        """The starts at which one of the heads stands."""
        starts = starts.compress(self._first_two.take(_loads(data, 2)[starts]))
        loaded = _loads(data, 8)[starts]
        found = [keys.among(loaded & (1 << 8 * size) - 1) for size, keys in self._by_size.items()]
        return starts.take(np.concatenate(found))


class Sieve:
    def __init__(
        self, parts: Iterable[bytes], endings: Iterable[bytes], beginnings: Iterable[bytes], foreign: Iterable[bytes]
    ) -> None:
        """A name such as `dbPass_2` has the `parts` db and pass. Case matters only in `beginnings` and `foreign`."""
        whole = [bytes([part[0] & 31 | _BEGINS]) + _coded(part[1:]) for part in parts]
        self._parts = _Keys((code[-8:].rjust(8, b"\0") for code in whole), 8)
        tails = [_coded(ending[-8:]) for ending in endings]
        self._endings = _by_size(tails)
        self._last_two = _pairs(code[-2:] for code in whole + tails)
        self._last_three = _Keys((code[-3:] for code in tails), 4)
        self._beginnings = _Heads(head[:7] for head in beginnings)
        self._foreign = _Heads(foreign)

    def words(self, data: bytes) -> list[int]:
        """Places within words that have a wanted part or beginning, or may be random. What is around is not read."""
        return _by_window(self._words, data)

    def foreign(self, data: bytes) -> list[int]:
        """Where one of the `foreign` heads stands, each of which begins outside ASCII."""
        return [] if data.isascii() else _by_window(self._foreign_words, data)

    def _words(self, data: bytes) -> Array:
        text = np.frombuffer(data, np.uint8)
        lower, upper, digit = text - np.uint8(97) < 26, text - np.uint8(65) < 26, text - np.uint8(48) < 10
        word = lower | upper | digit | (text == 95)
        begun = self._beginnings.among(data, (word[1:] > word[:-1]).nonzero()[0] + 1)
        return np.concatenate([begun, self._part_ends(text, lower, upper), _mixed_ends(word, lower, upper, digit)])

    def _foreign_words(self, data: bytes) -> Array:
        return self._foreign.among(data, (np.frombuffer(data, np.uint8) >= 0xC0).nonzero()[0])

    def _part_ends(self, text: Array, lower: Array, upper: Array) -> Array:
        letter = lower | upper
        goes_on = np.zeros(len(text), bool)
        goes_on[1:-1] = (lower[1:-1] & letter[:-2]) | ((upper[1:-1] & upper[:-2]) > lower[2:])
        codes = (text & 31 | (~goes_on).view(np.uint8) * np.uint8(_BEGINS)) * letter.view(np.uint8)
        # Each part is known by the eight bytes that end it.
        firsts = ((goes_on[7:-1] > goes_on[8:]) & letter[7:-1]).nonzero()[0]
        firsts = firsts.compress(self._last_two.take(_loads(codes[6:], 2)[firsts]))
        tails = _loads(codes, 8)[firsts]
        before = (tails & _EACH_BYTE * _BEGINS) >> 13
        for shift in 8, 16, 32:
            before |= before >> shift
        found = [self._parts.among(tails & ~(before * 255))]
        tails &= _EACH_BYTE * 31
        ending = self._last_three.among((tails >> 40).astype(np.uint32))
        tails = tails.take(ending)
        found += [ending.take(keys.among(tails >> 64 - 8 * size)) for size, keys in self._endings.items()]
        ends: Array = firsts.take(np.concatenate(found)) + 7
        return ends


def signs(data: bytes) -> list[int]:
    """Where one of these may begin: `@` within a word, ` -x `, `:1234:`, and a digit before `!`, `#` or `$`."""
    return _by_window(_signs, data)


def _signs(data: bytes) -> Array:
    text = np.frombuffer(data, np.uint8)
    digit, space, colon = text - np.uint8(48) < 10, text == 32, text == 58
    found = text[:-5] == 64
    found |= space[:-5] & (text[1:-4] == 45) & space[3:-2]
    found |= colon[:-5] & digit[1:-4] & colon[5:]
    found |= digit[:-5] & (text[1:-4] - np.uint8(33) < 4) & (text[1:-4] != 34)
    places: Array = found.nonzero()[0]
    return places


def _by_window(find: Callable[[bytes], Array], data: bytes) -> list[int]:
    places: list[int] = []
    for start in range(0, len(data), _WINDOW):
        first = max(0, start - _OVERLAP)
        own = find(b"".join([_PADDING, data[first : start + _WINDOW + _OVERLAP], _PADDING])) + (first - len(_PADDING))
        places += own[(own >= start) & (own < start + _WINDOW)].tolist()
    return sorted(places)


def _mixed_ends(word: Array, lower: Array, upper: Array, digit: Array) -> Array:
    """The last bytes of words that mix digits and both cases, are long and have a digit, or change case often."""
    words, lowers, uppers, digits = (
        int.from_bytes(np.packbits(own, bitorder="little").tobytes(), "little") for own in (word, lower, upper, digit)
    )
    long = words
    for step in 1, 2, 4, 8, 4:
        long &= long << step
    erratic = uppers & ((uppers << 1 & lowers << 2) | (lowers << 1 & uppers << 2))
    # Adding some of a word's bits to all of them carries a 1 just past its end, and clears the first of those bits.
    erratic &= words + erratic
    ends = (words + digits) & ((words + uppers) & (words + lowers) | (words + long)) | (words + erratic)
    packed = np.frombuffer(((ends ^ (ends & words)) >> 1).to_bytes(len(word) // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").view(bool).nonzero()[0]


def _loads(data: bytes | Array, size: int) -> Array:
    """The integer that begins at each byte."""
    return np.ndarray((len(data) - size + 1,), f"<u{size}", data, 0, (1,))


def _pairs(pairs: Iterable[bytes]) -> Array:
    """A table of every two bytes."""
    table = np.zeros(1 << 16, bool)
    table[np.array(list(pairs), "S2").view("<u2")] = True
    return table


def _by_size(keys: list[bytes]) -> dict[int, _Keys]:
    return {size: _Keys((key for key in keys if len(key) == size), 8) for size in set(map(len, keys))}


def _coded(letters: bytes) -> bytes:
    return bytes(letter & 31 for letter in letters)
