"""Turns the words of a query into terms, which are what is counted and scored, and probes, which find them."""

from collections.abc import Mapping, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from chatvault.index.identifiers import parts_of
from chatvault.index.vocabulary import key_of
from chatvault.search.language import STOP_WORDS, other_forms
from chatvault.search.query import Literal, Step, Word, in_sequence

# How much an inexact occurrence counts beside an exact one.
FORM_STRENGTH = 0.8
PART_STRENGTH = 0.5
STOP_WORD_BOOST = 0.1
PAIR_BOOST = 0.3
BONUS_BOOST = 0.5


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
    PREFIX = 3  # the pairs that begin with one character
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
        steps = tuple(step._replace(offset=step.offset - start) for step in steps)
        return self.add(Term(text, Role.BONUS, BONUS_BOOST), steps, width)

    @property
    def telling_words(self) -> int:
        return sum(term.role is Role.WORD and not term.is_stop_word for term in self.terms)

    def add_words(
        self, words: list[Word], inexact: bool, idle: Set[str] = STOP_WORDS, corrected: Mapping[str, str] | None = None
    ) -> None:
        """`idle` words count for little, unless there are no others. A `corrected` word is sought by its correction."""
        distinct = {word.steps: word for word in words}.values()
        has_telling = any(word.folded not in idle for word in distinct)
        for word in distinct:
            if corrected and word.folded in corrected:
                word = Word(corrected[word.folded], (Step(0, corrected[word.folded].encode()),), 1)
            is_stop = has_telling and word.folded in idle
            term = self.add(
                Term(word.text, Role.WORD, STOP_WORD_BOOST if is_stop else 1.0, is_stop), word.steps, word.width
            )
            if inexact and word.is_simple and word.folded not in STOP_WORDS:
                self._add_inexact(term, word)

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
        if parts := parts_of(word.text):
            self.probes.append(Probe(term, Look.ALL_PARTS, [key_of(part) for part in parts], PART_STRENGTH))
        elif forms := [form.encode() for form in other_forms(word.folded)]:
            self.probes.append(Probe(term, Look.WORD, forms, FORM_STRENGTH))
            plurals = [form for form in forms if form == key + b"s" or key == form + b"s"]
            self.probes.append(Probe(term, Look.PART, plurals, FORM_STRENGTH * PART_STRENGTH))
