"""Small numpy idioms that the index and the search share."""

from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pyroaring import AbstractBitMap, BitMap

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Array = np.ndarray[Any, np.dtype[Any]]


def ranges(starts: Array, lengths: Array) -> Array:
    """The numbers of each range, one range after another."""
    ends = lengths.cumsum(dtype=np.int64)
    numbers: Array = (starts - ends + lengths).repeat(lengths)
    numbers += np.arange(len(numbers))
    return numbers


def offsets(lengths: Array) -> Array:
    """Where each item starts if they are laid end to end, and then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:], dtype=np.int64)
    return starts


def changes(values: Array) -> Array:
    """True for the first of each stretch of equal values."""
    first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return first


def distinct(values: Array) -> Array:
    """Like `np.unique`, whose hashing is several times slower than a sort of integers."""
    ordered: Array = np.sort(values)
    return ordered.compress(changes(ordered))


def join(parts: Sequence[Array], dtype: "DTypeLike") -> Array:
    return np.concatenate(parts, dtype=dtype, casting="unsafe") if parts else np.empty(0, dtype)


def narrowed(counts: Array) -> Array:
    """The same non-negative integers in the smallest type that holds them."""
    largest = int(counts.max(initial=0))
    return counts.astype(np.min_scalar_type(largest) if largest < 1 << 32 else np.int64)


def to_bitmap(values: Array) -> BitMap:
    # pyroaring reads an `array` in bulk, but a numpy array number by number.
    return BitMap(array("I", values.astype(np.uint32, copy=False).tobytes()), optimize=False)


def from_bitmap(bitmap: AbstractBitMap) -> Array:
    return np.frombuffer(bitmap.to_array(), np.uint32)
