"""The slow path for JSON that msgspec refuses: other encodings, half characters, raw control characters."""

import codecs
import json
import re
from typing import Any

from msgspec import MsgspecError, Struct

# All that a msgspec decoder raises on bad input.
DECODE_ERRORS = (MsgspecError, UnicodeDecodeError, RecursionError)

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Without a mark, the zero bytes of the first two characters tell, for JSON begins with ASCII.
_ZERO_PATTERNS = {"x000x000": "utf-32-le", "000x000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# Escaped backslashes and whole pairs are matched too, so that the search steps over them.
_LONE_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F][0-9a-fA-F]{2}))")


class Number(Struct, frozen=True, gc=False):
    """A number as it was written, which a float might round."""

    literal: str

    def __str__(self) -> str:
        return self.literal


_EXACT = json.JSONDecoder(strict=False, parse_int=Number, parse_float=Number, parse_constant=Number)


def parse_exactly(text: str) -> Any:
    """Parse JSON into values that can be written back unchanged. Raises ValueError with the place of the fault."""
    try:
        return _EXACT.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(describe(error)) from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def parse_exactly_at(text: str, start: int) -> tuple[Any, int]:
    """The value that begins at `start` in a text that `parse_exactly` took, and where it ends."""
    return _EXACT.raw_decode(text, start)


def describe(error: json.JSONDecodeError) -> str:
    return f"not valid JSON at line {error.lineno}, column {error.colno} ({error.msg.removesuffix(' at')})"


def encoding_of(data: bytes) -> str:
    """The codec for a JSON file that begins with `data`. It drops a byte order mark."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    zeros = "".join("x" if byte else "0" for byte in data[:8])
    return _ZERO_PATTERNS.get(zeros) or _ZERO_PATTERNS.get(zeros[:4]) or "utf-8-sig"


def decode_text(data: bytes) -> str:
    """The text of a JSON file. Raises ValueError with the place of the first byte that is not in its encoding."""
    encoding = encoding_of(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        raise ValueError(f"not valid {encoding.removesuffix('-sig').upper()} at line {line}, column {column}") from None


def mend_escapes(text: str) -> str:
    """Replace each escape of half a character in JSON text, such as `\\ud83d` alone, with that of U+FFFD."""
    if not _SURROGATE_ESCAPE.search(text):
        return text
    return _LONE_ESCAPE.sub(lambda escape: "\\ufffd" if escape[1] else escape[0], text)
