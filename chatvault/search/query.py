"""Reads a query into terms, which are counted and scored, and probes, which find them. There is no syntax."""

import re
from collections.abc import Mapping, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from chatvault.index.keys import PADDING
from chatvault.index.tokenizer import find_signs, find_words, is_unspaced, parts_of
from chatvault.index.vocabulary import key_of
from chatvault.search.language import STOP_WORDS, other_forms

# Reads a query. There is no syntax: every text is a list of words, some of them joined by punctuation.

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
        steps += [Step(step.offset + offset, step.key, step.is_prefix) for step in word.steps]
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


# How much an inexact occurrence counts beside an exact one.
FORM_STRENGTH = 0.8
PART_STRENGTH = 0.5
STOP_WORD_BOOST = 0.1
PAIR_BOOST = 0.3
BONUS_BOOST = 0.5
_SHORTEST_PREFIX = 3  # a shorter one stands for much of the vocabulary
# Git shows a commit's hash at any length from seven.
_SHORTEST_HASH = 7
_HASH = re.compile(f"[0-9a-f]{{{_SHORTEST_HASH},64}}")


class Role(IntEnum):
    WORD = 0  # `all` needs each of these
    LOOSE = 1  # enough for `any`: one pair out of a longer run of characters
    BONUS = 2  # only ranks: words that stand together as they did in the query


class Term(NamedTuple):
    text: str
    role: Role = Role.WORD
    boost: float = 1.0
    is_stop_word: bool = False


class Look(IntEnum):
    WORD = 0  # any of the keys
    PART = 1  # the identifiers that have any of the keys as a part
    ALL_PARTS = 2  # the identifiers that have every key as a part
    PREFIX = 3  # the words that begin with the key
    SEQUENCE = 4  # keys at fixed distances


class Probe(NamedTuple):
    term: int
    look: Look
    keys: Sequence[bytes] = ()
    strength: float = 1.0
    width: int = 1
    steps: Sequence[Step] = ()  # of a sequence


class Terms:
    """Probes are kept in the order of their terms."""

    def __init__(self) -> None:
        self.terms: list[Term] = []
        self.probes: list[Probe] = []

    def add(self, term: Term, steps: tuple[Step, ...], width: int) -> int:
        look = Look.SEQUENCE if len(steps) > 1 else Look.PREFIX if steps[0].is_prefix else Look.WORD
        self.probes.append(Probe(len(self.terms), look, [steps[0].key], width=width, steps=steps))
        self.terms.append(term)
        return len(self.terms) - 1

    def add_phrase(self, text: str, words: list[Word]) -> int:
        return self.add(Term(text), in_sequence(words), sum(word.width for word in words))

    def add_bonus(self, text: str, words: list[Word]) -> int:
        """Stop words only keep their places here: their postings are the largest, and would add little."""
        steps = in_sequence(words, with_signs=True)
        telling = tuple(step for step in steps if step.key.decode() not in STOP_WORDS)
        steps = telling if len(telling) > 1 else steps
        start, last = steps[0].offset, steps[-1]
        width = last.offset - start + 1 + (last == in_sequence(words)[-1] and words[-1].width > 1)
        steps = tuple(Step(step.offset - start, step.key, step.is_prefix) for step in steps)
        return self.add(Term(text, Role.BONUS, BONUS_BOOST), steps, width)

    @property
    def telling_words(self) -> int:
        return sum(term.role is Role.WORD and not term.is_stop_word for term in self.terms)

    def add_words(
        self,
        words: list[Word],
        inexact: bool,
        idle: Set[str] = STOP_WORDS,
        corrected: Mapping[str, str] | None = None,
        begun: Word | None = None,
    ) -> None:
        """`idle` words count for little, unless there are no others. A `corrected` word is sought by its correction.

        The `begun` word is still being typed, and also finds the words that begin with it.
        """
        distinct = {word.steps: word for word in words}.values()
        has_telling = any((corrected or {}).get(word.folded, word.folded) not in idle for word in distinct)
        for word in distinct:
            if corrected and word.folded in corrected:
                word = Word(corrected[word.folded], (Step(0, corrected[word.folded].encode()),), 1)
            is_stop = has_telling and word.folded in idle
            term = self.add(
                Term(word.text, Role.WORD, STOP_WORD_BOOST if is_stop else 1.0, is_stop), word.steps, word.width
            )
            if inexact and word.is_simple and word.folded not in STOP_WORDS:
                self._add_inexact(term, word)
            is_begun = begun and word.steps == begun.steps and len(word.folded) >= _SHORTEST_PREFIX and not is_stop
            if word.is_simple and (is_begun or (inexact and _HASH.fullmatch(word.folded))):
                self.probes.append(Probe(term, Look.PREFIX, [word.steps[0].key], FORM_STRENGTH))

    def add_pairs(self, words: list[Word]) -> None:
        """A sentence without spaces is rarely repeated whole, so its pairs of characters count singly too."""
        for key in dict.fromkeys(step.key for word in words if len(word.steps) > 1 for step in word.steps):
            self.add(Term(key.decode(), Role.LOOSE, PAIR_BOOST), (Step(0, key),), 2)

    def add_literals(self, literals: list[Literal]) -> None:
        for literal in literals:
            self.add_bonus(literal.text, literal.words)

    def _add_inexact(self, term: int, word: Word) -> None:
        key = word.steps[0].key
        self.probes.append(Probe(term, Look.PART, [key], PART_STRENGTH))
        if _HASH.fullmatch(word.folded):
            shorter = [key[:length] for length in range(_SHORTEST_HASH, len(key))]
            self.probes.append(Probe(term, Look.WORD, shorter, FORM_STRENGTH))
        elif parts := parts_of(word.text):
            self.probes.append(Probe(term, Look.ALL_PARTS, [key_of(part) for part in parts], PART_STRENGTH))
        elif forms := list(map(str.encode, other_forms(word.folded))):
            self.probes.append(Probe(term, Look.WORD, forms, FORM_STRENGTH))
            plurals = [form for form in (key + b"s", key.removesuffix(b"s")) if form in forms]
            self.probes.append(Probe(term, Look.PART, plurals, FORM_STRENGTH * PART_STRENGTH))
