"""Splits a log into lines, holding little more than the longest one in memory."""

from collections.abc import Iterator
from typing import BinaryIO

MAX_LINE_BYTES = 256 << 20
_CHUNK_BYTES = 1 << 20


def read_lines(file: BinaryIO, offset: int) -> Iterator[tuple[memoryview | None, int, bool]]:
    """Yield each line from `offset` on (None if it is too long), the offset after it, and whether a newline ends it."""
    file.seek(offset)
    parts: list[memoryview] = []  # of a line that began in an earlier chunk
    line_start = offset
    while chunk := file.read(_CHUNK_BYTES):
        view = memoryview(chunk)
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            if line_start == offset + start:
                yield view[start:end], offset + end + 1, True
            else:
                parts.append(view[:end])
                yield _drain(parts, offset + end - line_start), offset + end + 1, True
            start = end + 1
            line_start = offset + start
        offset += len(chunk)
        if 0 < offset - line_start <= MAX_LINE_BYTES:
            parts.append(view[start:])
    if line_start < offset:
        yield _drain(parts, offset - line_start), offset, False


def _drain(parts: list[memoryview], size: int) -> memoryview | None:
    """Join a line's parts and let go of them, so that the line is freed as soon as its reader is done with it."""
    line = memoryview(b"".join(parts)) if size <= MAX_LINE_BYTES else None
    parts.clear()
    return line
