"""`find_in_conversation`. The reader holds only some messages, so the browser's own find cannot do this."""

import re
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from chatvault.search.screen import StoredMessage
from chatvault.tools.arguments import Arguments, Index, Text
from chatvault.tools.context import Context
from chatvault.tools.replies import Record

_MAX_CHARACTERS = 200
_OVERLAP_BYTES = 4 * _MAX_CHARACTERS
_STEP_BYTES = 250_000
_CALL_BYTES = 4_000_000


class FindArguments(Arguments, kw_only=True):
    id: Text
    text: Annotated[str, Meta(min_length=1, max_length=_MAX_CHARACTERS)]
    after: tuple[Index, Index] = (0, 0)  # the last reply's `rest`


class Found(Record, kw_only=True):
    hits: list[tuple[int, int]]  # a message, and the byte of its first hit
    rest: tuple[int, int] | None = None  # where to go on; one call reads a few megabytes


def find_in_conversation(context: Context, arguments: FindArguments) -> Found:
    pattern = re.compile(re.escape(arguments.text), re.IGNORECASE)
    (first, first_byte), room = arguments.after, _CALL_BYTES
    hits: list[tuple[int, int]] = []
    for stored in context.view.messages(context.resolve(arguments.id), first):
        for start, text in _steps(stored, first_byte if stored.index == first else 0):
            if room <= 0:
                return Found(hits=hits, rest=(stored.index, start))
            room -= len(text) + 200  # a message costs something even if it is short
            if hit := pattern.search(text):
                hits.append((stored.index, start + len(text[: hit.start()].encode(errors="surrogateescape"))))
                break
    return Found(hits=hits)


def _steps(stored: StoredMessage, first_byte: int) -> Iterator[tuple[int, str]]:
    for start in range(first_byte, stored.size, _STEP_BYTES):
        yield start, stored.read(start, start + _STEP_BYTES + _OVERLAP_BYTES).decode(errors="surrogateescape")
