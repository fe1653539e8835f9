"""Words as fixed-width rows of bytes, which numpy can compare, group, sort and search.

Rows are padded with zeros and kept in one table per width, so a short word does not pay for a long one.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from chatvault.index.arrays import Array, changes
from chatvault.index.sections import SectionWriter

WIDTHS = (8, 12, 16, 20, 24, 32, 48, 64)
MAX_KEY = WIDTHS[-1]
_TABLE_OF_LENGTH = bytes(bisect_left(WIDTHS, length) for length in range(256))
_MASKS = {
    width: np.tril(np.full((width + 1, width), 255, np.uint8), -1).view(np.uint64) for width in range(8, MAX_KEY + 1, 8)
}
_MULTIPLIER = 0x9E3779B97F4A7C15
PADDING = bytes(MAX_KEY)


def shortened(key: bytes) -> bytes:
    """A key that fits a row. A longer one, such as a Base64 blob, ends in its 128-bit cryptographic digest."""
    if len(key) <= MAX_KEY:
        return key
    from hashlib import blake2b  # loads OpenSSL, which a search rarely needs

    return b"%b#%b" % (key[:31].decode(errors="ignore").encode(), blake2b(key, digest_size=16).hexdigest().encode())


def load_rows(padded: bytes, starts: Array, lengths: Array, widths: Sequence[int]) -> Iterator[tuple[Array, Array]]:
    """For each width, the first being 8, which of the spans have it and their rows, as 64-bit integers.

    `padded` ends in `PADDING`. Spans longer than `MAX_KEY` are left out.
    """
    short = lengths <= 8
    chosen = short.nonzero()[0]
    yield chosen, _rows(padded, starts.take(chosen), lengths.take(chosen), 8)
    longer = (~short).nonzero()[0]
    for width in widths[1:]:
        fits = lengths.take(longer) <= width
        chosen, longer = longer.compress(fits), longer.compress(~fits)
        yield chosen, _rows(padded, starts.take(chosen), lengths.take(chosen), width + -width % 8)


def _rows(padded: bytes, starts: Array, lengths: Array, width: int) -> Array:
    # A view in which an item starts at every byte turns each word into one unaligned load.
    windows: Array = np.ndarray((len(padded) - width + 1,), f"V{width}" if width > 8 else np.uint64, padded, 0, (1,))
    rows: Array = windows[starts].view(np.uint64).reshape(-1, width // 8)
    rows &= _MASKS[width].take(lengths, axis=0)
    return rows


def row_strings(rows: Array) -> Array:
    return rows.view(f"S{rows.shape[1] * 8}").ravel()


def group_rows(rows: Array) -> tuple[Array, Array]:
    """The distinct rows, and for each given row its number among them.

    Rows are thrown into a hash table, where the last one to land in a slot stays. Those equal to it, byte for byte,
    are done, and the rest try again with another hash. So a collision costs time but never confuses two words.
    """
    count = len(rows)
    numbers = np.arange(count, dtype=np.int32)
    leader, waiting, candidates, multiplier = numbers, numbers, rows, _MULTIPLIER
    while len(waiting):
        bits = min(len(waiting).bit_length(), 20) + 1
        hashes = candidates[:, 0] * np.uint64(multiplier)
        for column in range(1, rows.shape[1]):
            hashes ^= hashes >> np.uint64(29)
            hashes += candidates[:, column]
            hashes *= np.uint64(multiplier)
        hashes >>= np.uint64(64 - bits)
        slots = hashes.view(np.int64)
        table = np.empty(1 << bits, np.int32)
        table[slots] = waiting
        stayed = table.take(slots)
        if waiting is numbers:
            leader = stayed
        else:
            leader[waiting] = stayed
        waiting = waiting.compress(_differ(rows.take(stayed, axis=0), candidates))
        candidates = rows.take(waiting, axis=0)
        multiplier = (multiplier * _MULTIPLIER + 2) % (1 << 64)
    leaders = (leader == numbers).nonzero()[0]
    numbers[leaders] = np.arange(len(leaders), dtype=np.int32)
    return rows.take(leaders, axis=0), numbers.take(leader)


def _differ(left: Array, right: Array) -> Array:
    different: Array = left[:, 0] != right[:, 0]
    for column in range(1, left.shape[1]):
        different |= left[:, column] != right[:, column]
    return different


def write_keys(
    sections: SectionWriter, name: str, padded: bytes, starts: Array, lengths: Array, apart: Array | None = None
) -> Array:
    """Store the spans as sorted keys and return each span's row. Equal spans share one, unless marked `apart`."""
    row_of_span = np.empty(len(starts), np.int64)
    firsts = [0]
    for width, (chosen, rows) in zip(WIDTHS, load_rows(padded, starts, lengths, WIDTHS), strict=True):
        order = _byte_order(rows)
        chosen, rows = chosen.take(order), rows.take(order, axis=0)
        new = np.ones(len(rows), bool)
        new[1:] = _differ(rows[1:], rows[:-1])
        if apart is not None:
            new |= apart[chosen]
            new[1:] |= apart[chosen[:-1]]
        row_of_span[chosen] = new.cumsum() + (firsts[-1] - 1)
        kept = rows.compress(new, axis=0)
        sections.add(f"{name}.{width}", _as_stored(row_strings(kept).astype(f"S{width}")))
        firsts.append(firsts[-1] + len(kept))
    sections.add(f"{name}.firsts", np.array(firsts))
    return row_of_span


def _byte_order(rows: Array) -> Array:
    """Sort by the first eight bytes, which is fast, and then only the rows that share them by the rest."""
    heads = rows[:, 0].byteswap()
    order: Array = heads.argsort()
    if rows.shape[1] > 1:
        tied = ~changes(heads.take(order))
        tied[:-1] |= tied[1:]
        unsure = order[tied]
        order[tied] = unsure.take(row_strings(rows.take(unsure, axis=0)).argsort())
    return order


def _as_stored(strings: Array) -> Array:
    """Keys of eight bytes become integers in the same order, which are searched several times faster."""
    return strings.view(">u8").astype("<u8") if strings.itemsize == 8 else strings


def as_strings(stored: Array) -> Array:
    return stored.astype(">u8").view("S8") if stored.itemsize == 8 else stored


class Wanted:
    """Keys to look up, arranged once for the tables of every segment."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        tables = bytes(map(len, keys)).translate(_TABLE_OF_LENGTH)
        order, first = sorted(range(len(keys)), key=tables.__getitem__), 0
        ordered = list(map(keys.__getitem__, order))
        # Each table's number and width, and for each key the bounds between which its rows lie.
        self.tables: list[tuple[int, int, Array]] = []
        for table in sorted(set(tables)):
            width, end = WIDTHS[table], first + tables.count(table)
            bounds, first = np.array(ordered[first:end], f"S{width}").repeat(2), end
            bounds.view(np.uint8)[2 * width - 1 :: 2 * width] += 1  # UTF-8 has no byte 255
            self.tables.append((table, width, _as_stored(bounds)))
        self.order = np.array(order, np.int64)

    @classmethod
    def prefix(cls, prefix: bytes, shortest: int = 0, longest: int = MAX_KEY) -> Self:
        """Every key that begins so, in the tables that hold keys of such lengths."""
        wanted = cls([])
        for table in range(_TABLE_OF_LENGTH[max(shortest, len(prefix))], _TABLE_OF_LENGTH[longest] + 1):
            bounds = np.array([prefix, prefix[:-1] + bytes([prefix[-1] + 1])], f"S{WIDTHS[table]}")
            wanted.tables.append((table, WIDTHS[table], _as_stored(bounds)))
        wanted.order = np.zeros(len(wanted.tables), np.int64)
        return wanted
