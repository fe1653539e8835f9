"""Splits a log into lines, holding little more than the longest one in memory."""

from collections.abc import Iterator
from typing import BinaryIO

MAX_LINE_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 20


def read_lines(file: BinaryIO, offset: int) -> Iterator[tuple[memoryview | None, int, bool]]:
    """Yield each line from `offset` on (None if it is too long), the offset after it, and whether a newline ends it."""
    file.seek(offset)
    carried = bytearray()  # the part of a line that earlier chunks held
    carried_size = 0
    while chunk := file.read(_CHUNK_BYTES):
        view = memoryview(chunk)
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            line = view[start:end]
            size = carried_size + end - start
            if carried_size:
                carried += line
                line, carried, carried_size = memoryview(carried), bytearray(), 0
            start = end + 1
            yield line if size <= MAX_LINE_BYTES else None, offset + start, True
        offset += len(chunk)
        carried_size += len(chunk) - start
        if carried_size <= MAX_LINE_BYTES:
            carried += view[start:]
        else:
            carried.clear()
    if carried_size:
        yield memoryview(carried) if carried_size <= MAX_LINE_BYTES else None, offset, False
