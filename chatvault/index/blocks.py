"""Records laid end to end and compressed in blocks, so that any part of one can be read on its own."""

import threading
from array import array
from collections.abc import Iterable
from typing import Self

import numpy as np
import zstandard
from xxhash import xxh3_64_intdigest

from chatvault.index.arrays import Array, narrowed, offsets
from chatvault.index.sections import SectionReader, SectionWriter, verified

_per_thread = threading.local()


class BlockWriter:
    def __init__(self, block_size: int) -> None:
        self._block_size = block_size
        self._compressor = zstandard.ZstdCompressor(level=3)
        self._blocks: list[bytes] = []
        self._rest = b""
        self._lengths = array("q")

    def extend(self, records: list[bytes]) -> None:
        self._lengths.extend(map(len, records))
        data, size = memoryview(b"".join([self._rest, *records])), self._block_size
        full = len(data) - len(data) % size
        self._blocks += [self._compressor.compress(data[start : start + size]) for start in range(0, full, size)]
        self._rest = bytes(data[full:])

    def write(self, sections: SectionWriter, name: str) -> None:
        blocks, self._blocks = [*self._blocks, self._compressor.compress(self._rest)], []
        sections.add(f"{name}.block_size", np.array([self._block_size]))
        sections.add(f"{name}.records", narrowed(offsets(np.array(self._lengths, np.int64))))
        write_blobs(sections, name, blocks)


def write_blobs(sections: SectionWriter, name: str, blobs: list[bytes]) -> None:
    sections.add(f"{name}.starts", offsets(np.array([len(blob) for blob in blobs], np.int64)))
    sections.add(f"{name}.checksums", np.array([xxh3_64_intdigest(blob) for blob in blobs], np.uint64))
    sections.add(f"{name}.data", b"".join(blobs))


class Blobs:
    """Numbered byte strings, each checked whenever it is read."""

    def __init__(self, data: memoryview, starts: Array, checksums: Array) -> None:
        self._data, self._starts, self._checksums = data, starts, checksums

    @classmethod
    def open(cls, sections: SectionReader, name: str) -> Self:
        return cls(sections.unchecked(f"{name}.data"), sections[f"{name}.starts"], sections[f"{name}.checksums"])

    def __getitem__(self, number: int) -> memoryview:
        data = self._data[self._starts.item(number) : self._starts.item(number + 1)]
        return verified(data, self._checksums.item(number))

    def copy(self) -> "Blobs":
        return Blobs(memoryview(bytes(self._data)), self._starts.copy(), self._checksums.copy())


class BlockReader:
    def __init__(self, blocks: Blobs, block_size: int, records: Array) -> None:
        self._blocks, self._block_size, self._records = blocks, block_size, records
        self._last = (-1, b"")  # neighbouring records are usually read together

    @classmethod
    def open(cls, sections: SectionReader, name: str) -> Self:
        return cls(Blobs.open(sections, name), sections[f"{name}.block_size"].item(), sections[f"{name}.records"])

    def copy(self) -> "BlockReader":
        """A reader that does not depend on the segment's file."""
        return BlockReader(self._blocks.copy(), self._block_size, self._records.copy())

    def size(self, record: int) -> int:
        return int(self._records.item(record + 1) - self._records.item(record))

    def read(self, record: int, start: int = 0, end: int | None = None) -> bytes:
        """A record, or its bytes from `start` to `end`."""
        base, limit = self._records.item(record), self._records.item(record + 1)
        start, end = base + start, limit if end is None else min(limit, base + end)
        return b"".join(self._slices(start, end)) if start < end else b""

    def _slices(self, start: int, end: int) -> Iterable[bytes]:
        size = self._block_size
        for number in range(start // size, (end - 1) // size + 1):
            last, block = self._last
            if last != number:
                block = _decompress(self._blocks[number])
                self._last = number, block
            yield block[max(start - number * size, 0) : end - number * size]


def _decompress(block: memoryview) -> bytes:
    try:
        decompressor: zstandard.ZstdDecompressor = _per_thread.decompressor
    except AttributeError:
        decompressor = _per_thread.decompressor = zstandard.ZstdDecompressor()
    return decompressor.decompress(block)
