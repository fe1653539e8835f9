"""Records laid end to end and compressed in blocks, so that any part of one can be read on its own."""

import threading
from array import array
from collections import deque
from typing import Any, Self

import numpy as np
import zstandard
from xxhash import xxh3_64_intdigest

from chatvault.index.arrays import Array, narrowed, offsets
from chatvault.index.sections import SectionReader, SectionWriter, verified

_DICTIONARY_BYTES = 256 << 10
_TRAINING_BYTES = 4 << 20
_SAMPLES = 512
_FASTEST = -1000


class BlobWriter:
    def __init__(self) -> None:
        # Copied into one buffer at once: a compressed block keeps all the memory of its worst case.
        self._data = bytearray()
        self._starts = array("q", [0])
        self._checksums = array("Q")

    def add(self, blob: bytes) -> None:
        self._data += blob
        self._starts.append(len(self._data))
        self._checksums.append(xxh3_64_intdigest(blob))

    def write(self, sections: SectionWriter, name: str) -> None:
        sections.add(f"{name}.starts", np.array(self._starts, np.int64))
        sections.add(f"{name}.checksums", np.array(self._checksums, np.uint64))
        sections.add(f"{name}.data", np.frombuffer(self._data, np.uint8))


class BlockWriter:
    """Small blocks are quick to read but compress badly. A dictionary, where there is enough data, makes up for it."""

    def __init__(self, block_size: int, is_kept: bool = True, waits: bool = False) -> None:
        """What is not kept beyond one call is hardly compressed. If it `waits`, only `write` compresses."""
        self._block_size = block_size
        self._held: deque[list[bytes]] | None = deque() if waits else None
        self._compressor = None if is_kept else zstandard.ZstdCompressor(level=_FASTEST)
        self._dictionary = b""
        self._blocks = BlobWriter()
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0
        self._lengths = array("q")

    def extend(self, records: list[bytes]) -> None:
        if self._held is None:
            self._extend(records)
        else:
            self._held.append(records)

    def _extend(self, records: list[bytes]) -> None:
        self._lengths.extend(map(len, records))
        self._waiting += records
        self._waiting_bytes += sum(map(len, records))
        if self._compressor or self._waiting_bytes >= _TRAINING_BYTES:
            self._compress(self._waiting_bytes - self._waiting_bytes % self._block_size)

    def write(self, sections: SectionWriter, name: str) -> None:
        while self._held:
            self._extend(self._held.popleft())
        self._compress(self._waiting_bytes)
        sections.add(f"{name}.block_size", np.array([self._block_size]))
        sections.add(f"{name}.dictionary", self._dictionary)
        sections.add(f"{name}.records", narrowed(offsets(np.array(self._lengths, np.int64))))
        self._blocks.write(sections, name)

    def _compress(self, end: int) -> None:
        data, size = memoryview(b"".join(self._waiting)), self._block_size
        if self._compressor is None:
            self._dictionary = _train(data) if len(data) >= _TRAINING_BYTES else b""
            self._compressor = zstandard.ZstdCompressor(level=3, dict_data=_prepared(self._dictionary))
        for start in range(0, end, size):
            self._blocks.add(self._compressor.compress(data[start : start + size]))
        self._waiting, self._waiting_bytes = [bytes(data[end:])], len(data) - end


def _train(data: memoryview) -> bytes:
    samples: list[Any] = [bytes(data[start : start + 4096]) for start in range(0, len(data), len(data) // _SAMPLES)]
    try:
        trained = zstandard.train_dictionary(_DICTIONARY_BYTES, samples, k=200, d=8, f=16, steps=1, accel=10, level=3)
    except zstandard.ZstdError:
        return b""  # text so uniform that there is nothing to learn
    return trained.as_bytes()


def _prepared(dictionary: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(dictionary) if dictionary else None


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
    def __init__(self, blocks: Blobs, block_size: int, records: Array, dictionary: bytes) -> None:
        self._blocks, self._block_size, self._records, self._dictionary = blocks, block_size, records, dictionary
        self._decompressor = zstandard.ZstdDecompressor(_prepared(dictionary))
        self._lock = threading.Lock()
        self._last = (-1, b"")  # neighbouring records are usually read together

    @classmethod
    def open(cls, sections: SectionReader, name: str) -> Self:
        block_size, dictionary = sections[f"{name}.block_size"].item(), sections[f"{name}.dictionary"].tobytes()
        return cls(Blobs.open(sections, name), block_size, sections[f"{name}.records"], dictionary)

    def copy(self) -> "BlockReader":
        """A reader that does not depend on the segment's file."""
        return BlockReader(self._blocks.copy(), self._block_size, self._records.copy(), self._dictionary)

    def size(self, record: int) -> int:
        return int(self._records.item(record + 1) - self._records.item(record))

    def read(self, record: int, start: int = 0, end: int | None = None) -> bytes:
        """A record, or its bytes from `start` to `end`."""
        base, limit, size = self._records.item(record), self._records.item(record + 1), self._block_size
        start, end = base + start, limit if end is None else min(limit, base + end)
        if start >= end:
            return b""
        if start // size == (end - 1) // size:
            return self._block(start // size)[start % size : (end - 1) % size + 1]
        numbers = range(start // size, (end - 1) // size + 1)
        return b"".join(
            [self._block(number)[max(start - number * size, 0) : end - number * size] for number in numbers]
        )

    def _block(self, number: int) -> bytes:
        with self._lock:
            if self._last[0] != number:
                self._last = number, self._decompressor.decompress(self._blocks[number])
            return self._last[1]
