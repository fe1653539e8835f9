"""Finds the secrets in a text and replaces them with asterisks, keeping every offset.

Each rule starts from a trigger and decides alone, whatever other rules have found, from the bytes close to it. That is
what lets `mask_range` show a part of a text as it looks in the masked whole, without reading the whole.
"""

from collections.abc import Callable

from chatvault.masking.reach import AFTER, BEFORE, LONGEST, may_continue
from chatvault.masking.triggers import find_secrets

__all__ = ["find_secrets", "mask_bytes", "mask_range", "mask_text"]

_STARS = b"*" * 10 + b"\n**\r" + b"*" * 242


def mask_bytes(data: bytes) -> bytes:
    """The same number of bytes, with the same line breaks. It is `data` itself if that holds no secret."""
    spans = find_secrets(data)
    return _starred(data, spans) if spans else data


def mask_text(text: str) -> str:
    """The same number of characters, with the same line breaks. It is `text` itself if that holds no secret."""
    data = text.encode("utf-8", "surrogatepass")
    spans = find_secrets(data)
    if not spans:
        return text
    pieces, done = [], 0
    for start, end in spans:
        one_byte_each = data[start:end].decode("utf-8", "surrogatepass").encode("ascii", "replace")
        pieces += data[done:start], one_byte_each.translate(_STARS)
        done = end
    return b"".join([*pieces, data[done:]]).decode("utf-8", "surrogatepass")


def mask_range(read: Callable[[int, int], bytes], size: int, start: int, end: int) -> bytes:
    """`mask_bytes(text)[start:end]` for a text of `size` bytes, of which `read(start, end)` gives any part."""
    if end > size:
        end = size
    if start >= end:
        return b""
    first = start - BEFORE if start > BEFORE else 0
    data = read(first, end + AFTER if end + AFTER < size else size)
    step = 2 * BEFORE
    while first and start - first < LONGEST + BEFORE and may_continue(data[:BEFORE]):
        earlier = max(0, first - step, start - LONGEST - BEFORE)
        data = read(earlier, first) + data
        first, step = earlier, step * 4
    return mask_bytes(data)[start - first : end - first]


def _starred(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    masked = bytearray(data)
    for start, end in spans:
        masked[start:end] = data[start:end].translate(_STARS)
    return bytes(masked)
