"""A segment's container: named arrays in one buffer, each with a checksum that is tested on first use."""

import mmap
import struct
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from chatvault.errors import CacheDamaged
from chatvault.index.arrays import Array

Buffer = bytes | mmap.mmap
_FOOTER = struct.Struct("<QQ")  # the size and the checksum of the table of contents
_ALIGNMENT = 16


class _Section(msgspec.Struct, array_like=True, gc=False):
    offset: int
    size: int
    dtype: str
    checksum: int


_contents_decoder = msgspec.msgpack.Decoder(dict[str, _Section])


class SectionWriter:
    def __init__(self) -> None:
        self._arrays: dict[str, Array] = {}

    def add(self, name: str, values: Array | bytes) -> None:
        self._arrays[name] = (
            np.frombuffer(values, np.uint8) if isinstance(values, bytes) else np.ascontiguousarray(values)
        )

    def finish(self) -> bytes:
        pieces: list[Any] = []
        sections, size = {}, 0
        # Largest first. The small ones are those that every process reads, and so they share a few pages at the end.
        for name, array in sorted(self._arrays.items(), key=lambda item: -item[1].nbytes):
            data = array.reshape(-1).view(np.uint8).data
            padding = bytes(-len(data) % _ALIGNMENT)
            sections[name] = _Section(size, len(data), array.dtype.str, xxh3_64_intdigest(data))
            pieces += data, padding
            size += len(data) + len(padding)
        contents = msgspec.msgpack.encode(sections)
        return b"".join([*pieces, contents, _FOOTER.pack(len(contents), xxh3_64_intdigest(contents))])


class SectionReader:
    """Reads `bytes` and a mapped file alike, without copying."""

    def __init__(self, buffer: Buffer) -> None:
        self._view = memoryview(buffer)
        end = len(buffer) - _FOOTER.size
        size, checksum = _FOOTER.unpack_from(buffer, end) if end > 0 else (0, 0)
        if not 0 < size <= end:
            raise CacheDamaged("a segment of the index is cut short")
        self._contents = _contents_decoder.decode(verified(self._view[end - size : end], checksum))
        self._arrays: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        array = self._arrays.get(name)
        if array is None:
            section = self._contents[name]
            array = self._arrays[name] = np.frombuffer(verified(self.unchecked(name), section.checksum), section.dtype)
        return array

    def unchecked(self, name: str) -> memoryview:
        """A large section whose items carry checksums of their own, so that reading one does not read all."""
        section = self._contents[name]
        return self._view[section.offset : section.offset + section.size]


def verified(data: memoryview, checksum: int) -> memoryview:
    if xxh3_64_intdigest(data) != checksum:
        raise CacheDamaged("a segment of the index fails its checksum")
    return data
