"""What results share, and how they are made to fit `max_bytes`."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Struct

from chatvault.errors import VaultError

TITLE_CHARACTERS = 200


class Record(Struct, rename="camel", omit_defaults=True, kw_only=True):
    """Part of a result. A field that has its default is left out."""


class Corpus(Record, kw_only=True):
    last_received_at: str | None
    count: int


R = TypeVar("R")
encode = msgspec.json.Encoder().encode


def fits(reply: object, max_bytes: int | None) -> bool:
    return max_bytes is None or len(encode(reply)) <= max_bytes


def largest_fitting(build: Callable[[int], R], least: int, most: int, max_bytes: int | None) -> R | None:
    """`build(n)` for the largest n whose reply fits, given that replies grow with n."""
    if fits(reply := build(most), max_bytes):
        return reply
    best, most = None, most - 1
    while least <= most:
        middle = (least + most) // 2
        if fits(reply := build(middle), max_bytes):
            best, least = reply, middle + 1
        else:
            most = middle - 1
    return best


def fitted(build: Callable[[int], R], least: int, most: int, max_bytes: int | None) -> R:
    """Like `largest_fitting`, but a size that nothing fits is the caller's error."""
    reply = largest_fitting(build, least, most, max_bytes)
    if reply is None:
        raise VaultError(f"max_bytes: expected at least {len(encode(build(least)))} for this reply, got {max_bytes}")
    return reply


def cut_note(shown: int, what: str, next_offset: int) -> str:
    return f"Cut to {shown} {what} by max_bytes. Repeat the call with offset={next_offset} for the rest."


def clipped(text: str, limit: int | None) -> str:
    return text if limit is None or len(text) <= limit else text[:limit] + "…"


def shown_title(title: str, max_bytes: int | None) -> str:
    return clipped(title, None if max_bytes is None else max(TITLE_CHARACTERS, max_bytes // 40))
