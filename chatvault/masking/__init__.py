"""Finds the secrets in a text and replaces them with asterisks, keeping every offset.

Each rule starts from a trigger and decides alone, whatever other rules have found, from the bytes close to it. That is
what lets `mask_range` show a part of a text as it looks in the masked whole, without reading the whole.
"""

from collections.abc import Callable

from chatvault.masking.reach import AFTER, BEFORE, LONGEST, LONGEST_TRIGGER, has_key_line, may_continue
from chatvault.masking.triggers import find_secrets, secrets_triggered

__all__ = ["find_secrets", "mask_bytes", "mask_range", "mask_text"]

_STARS = b"*" * 10 + b"\n**\r" + b"*" * 242


def mask_bytes(data: bytes) -> bytes:
    """The same number of bytes, with the same line breaks. It is `data` itself if that holds no secret."""
    spans = find_secrets(data)
    return _replace(data, spans, _star_each_byte) if spans else data


def mask_text(text: str) -> str:
    """The same number of characters, with the same line breaks. It is `text` itself if that holds no secret."""
    data = text.encode("utf-8", "surrogatepass")
    spans = secrets_triggered(data, len(data))
    return _replace(data, spans, _star_each_character).decode("utf-8", "surrogatepass") if spans else text


def mask_range(read: Callable[[int, int], bytes], size: int, start: int, end: int) -> bytes:
    """`mask_bytes(text)[start:end]` for a text of `size` bytes, of which `read(start, end)` gives any part."""
    if end > size:
        end = size
    if start >= end:
        return b""
    first = start - BEFORE if start > BEFORE else 0
    last = end + AFTER if end + AFTER < size else size
    data = read(first, last)
    step = BEFORE
    while last < size and last - end < LONGEST and has_key_line(data[-BEFORE:]):
        later = min(size, last + step, end + LONGEST)
        data += read(last, later)
        last, step = later, step * 3
    step = BEFORE
    while first and start - first < LONGEST and may_continue(data[:BEFORE]):
        earlier = max(0, first - step, start - LONGEST)
        data = read(earlier, first) + data
        first, step = earlier, step * 3
    may_end_a_key = data.find(b"PRIVATE KEY", end - first) >= 0
    spans = secrets_triggered(data, len(data) if may_end_a_key else end - first + LONGEST_TRIGGER)
    return (_replace(data, spans, _star_each_byte) if spans else data)[start - first : end - first]


def _replace(data: bytes, spans: list[tuple[int, int]], stars: Callable[[bytes], bytes]) -> bytes:
    pieces: list[bytes] = []
    done = 0
    for start, end in spans:
        pieces += data[done:start], stars(data[start:end])
        done = end
    return b"".join([*pieces, data[done:]])


def _star_each_byte(secret: bytes) -> bytes:
    return secret.translate(_STARS)


def _star_each_character(secret: bytes) -> bytes:
    return secret.translate(_STARS, delete=bytes(range(0x80, 0xC0)))
