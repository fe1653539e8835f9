"""Finds the secrets in a text and replaces each of their characters with an asterisk."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from chatvault.masking.sieve import Spellings

_STARS = b"*" * 10 + b"\n**\r" + b"*" * 242
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_KEY_WIDTHS = (64, 65, 70, 71, 76, 77)  # of the lines of a private key, with or without a diff's sign
_KEY_GAP = 72


class Masked(NamedTuple):
    text: str  # as many characters as before, and the same line breaks
    values: int


def mask_texts(texts: Sequence[str], spellings: "Spellings | None" = None) -> dict[int, Masked]:
    """Those that hold secrets, by their places. Many texts at once cost much less than one by one."""
    from chatvault.masking.triggers import secrets_in  # the index holds masked text, so many commands need no rule

    encoded = spellings.texts if spellings else [text.encode("utf-8", "surrogatepass") for text in texts]
    return {place: _masked(encoded[place], spans) for place, spans in secrets_in(encoded, spellings).items()}


def mask_text(text: str) -> str:
    """It is `text` itself if that holds no secret."""
    found = mask_texts([text])
    return found[0].text if found else text


def _masked(data: bytes, spans: list[tuple[int, int]]) -> Masked:
    pieces: list[bytes] = []
    done = values = width = 0
    for start, end in spans:
        gap = data[done:start]
        values += not (width in _KEY_WIDTHS and len(gap) <= _KEY_GAP and (b"\n" in gap or b"\\n" in gap))
        pieces += gap, data[start:end].translate(_STARS, delete=_CONTINUATIONS)
        done, width = end, end - start
    return Masked(b"".join([*pieces, data[done:]]).decode("utf-8", "surrogatepass"), values)
