"""Reads a query. There is no syntax: every text is a list of words, some of them joined by punctuation."""

import re
from typing import NamedTuple

from chatvault.index.identifiers import parts_of
from chatvault.index.keys import PADDING
from chatvault.index.signs import find_signs
from chatvault.index.vocabulary import key_of
from chatvault.index.words import find_words, is_unspaced

_CHUNK = re.compile(r"\S+")
_SENTENCE_OPENERS = "\"'`“‘«([{¿¡「『（"
_SENTENCE_CLOSERS = "\"'`”’»)]}.,;:?!…。、，？！」』）"


class Step(NamedTuple):
    """A key that has to stand `offset` addresses after the start of a match."""

    offset: int
    key: bytes
    is_prefix: bool = False


class Word(NamedTuple):
    """A word as typed. A run in an unspaced script is one word of several steps, and so matches as a substring."""

    text: str
    steps: tuple[Step, ...]
    width: int  # in addresses
    signs: tuple[bytes, ...] = ()

    @property
    def folded(self) -> str:
        return self.steps[0].key.decode() if len(self.steps) == 1 else self.text

    @property
    def is_simple(self) -> bool:
        return self.width == 1 and not self.steps[0].is_prefix


class Literal(NamedTuple):
    """A stretch of the query whose punctuation or spelling matters: `app/db.py`, `c++`, `getUserProfile`."""

    text: str
    words: list[Word]


def words_of(text: str) -> list[Word]:
    data = text.encode() + PADDING
    starts, ends = find_words(data)
    signs: dict[int, list[bytes]] = {}
    for key, places in find_signs(data, starts, ends):
        for place in places.tolist():
            signs.setdefault(place, []).append(key)
    spans = list(zip(starts.tolist(), ends.tolist(), strict=True))
    words, first = [], 0
    for place, (_, end) in enumerate(spans):
        if place + 1 < len(spans) and spans[place + 1][0] < end:
            continue
        typed = data[spans[first][0] : end].decode()
        if place == first:
            steps: tuple[Step, ...] = (Step(0, key_of(typed), is_unspaced(typed[0])),)
        else:
            pairs = enumerate(spans[first:place])
            steps = tuple(Step(offset, key_of(data[start:stop].decode())) for offset, (start, stop) in pairs)
        words.append(Word(typed, steps, place - first + 1, tuple(signs.get(first, ()))))
        first = place + 1
    return words


def in_sequence(words: list[Word], with_signs: bool = False) -> tuple[Step, ...]:
    """The steps of these words standing side by side."""
    steps, offset = [], 0
    for word in words:
        steps += [step._replace(offset=step.offset + offset) for step in word.steps]
        steps += [Step(offset, sign) for sign in word.signs if with_signs]
        offset += word.width
    return tuple(steps)


def literals_of(text: str) -> list[Literal]:
    literals = []
    for chunk in dict.fromkeys(map(without_sentence_marks, _CHUNK.findall(text))):
        if chunk.isalnum() and (chunk.islower() or chunk.istitle() or not chunk.isascii()):
            continue
        words = words_of(chunk)
        if words and (words[0].text != chunk or parts_of(chunk)):
            literals.append(Literal(chunk, words))
    return literals


def without_sentence_marks(text: str) -> str:
    return text.strip().lstrip(_SENTENCE_OPENERS).rstrip(_SENTENCE_CLOSERS)
