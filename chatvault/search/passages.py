"""Scores passages: by their conversation, by the query's words in and beside them, and by how close those stand."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from chatvault.index.arrays import Array, changes
from chatvault.index.postings import PASSAGE_WORDS, POSITION_BITS
from chatvault.index.segment import OPENS_COMMAND, OPENS_MESSAGE
from chatvault.index.snapshot import Snapshot
from chatvault.model import Kind
from chatvault.search.forks import Copies
from chatvault.search.hits import Hits, Occurrences
from chatvault.search.query import Role, Term

WEIGHTS = {"conversation": 4.5, "words": 6.0, "proximity": 4.0, "coverage": 3.0, "opening": 0.35}
K1, _B = 0.8, 0.25
_BESIDE = np.array([[-2], [-1], [0], [1], [2]])
_BESIDE_WEIGHT = 0.5
_NEARLY_ALL = 0.9
_NEAR = 6  # words further apart than this are not close
_PROBE_BITS = 20
_CANDIDATES = 200  # passages that are scored in full, besides the best of each conversation
_ENOUGH_WORDS = 40  # the mean of dialogue. "Now let me run the tests" answers nothing
_TELLING_PASSAGES = 2000  # in a smaller history, that a word is missing says little

_FACTORS = {Kind.PROMPT: 1.0, Kind.REPLY: 1.0, Kind.TITLE: 1.1, Kind.CONTEXT: 0.01, Kind.ECHO: 0.01}
# Far milder than the weights for a whole conversation: one passage of output that fits the query is worth seeing.
KIND_FACTORS = np.array([_FACTORS.get(kind, 0.75) for kind in Kind], np.float32)
# People and models say what matters first, and a long command is often a commit with its reasons.
_OPENINGS = np.zeros((len(Kind), OPENS_COMMAND + 1), np.float32)
_OPENINGS[[Kind.PROMPT, Kind.REPLY, Kind.SUMMARY, Kind.TITLE], OPENS_MESSAGE] = 2.2
_OPENINGS[Kind.TOOL_CALL, OPENS_COMMAND] = 3.9
_FULLNESS = np.minimum(np.arange(1, PASSAGE_WORDS + 1, dtype=np.float32) / _ENOUGH_WORDS, 1)
_PRIORS = (_OPENINGS[:, :, None] * _FULLNESS + 3 * np.log(_FULLNESS)).ravel()  # by kind, opening and length


def priors(snapshot: Snapshot, passages: Array) -> Array:
    """How likely each is to hold an answer, whatever the question."""
    shapes = snapshot.passage_kinds.take(passages) * np.uint8(OPENS_COMMAND + 1) + snapshot.passage_openings.take(
        passages
    )
    found: Array = _PRIORS.take(shapes.astype(np.intp) << POSITION_BITS | snapshot.passage_lengths.take(passages))
    return found


def inverse_frequency(holding: Array, total: float) -> Array:
    rarity: Array = np.log1p((np.maximum(total - holding, 0) + 0.5) / (holding + 0.5))
    return rarity


def saturated(frequency: Array, relative_length: Array, k1: float, b: float) -> Array:
    value: Array = frequency * (k1 + 1) / (frequency + k1 * (1 - b + b * relative_length))
    return value


def scaled(scores: Array) -> Array:
    """As shares of the best."""
    shares: Array = scores / (scores.max(initial=0) or 1)
    return shares


class Rarity(NamedTuple):
    """Of each term."""

    weights: Array  # for scoring; 0 for a term that occurs nowhere
    shares: Array  # of the query's words, those that occur nowhere too

    @classmethod
    def of(cls, terms: list[Term], weighted_counts: Array, occurs: Array, words: float, conversations: int) -> "Rarity":
        """By how many passages hold each term, if it fell on them at random. Counts and words are weighted by kind."""
        total = max(1.0, conversations, words / _ENOUGH_WORDS)
        rarity = inverse_frequency(total * -np.expm1(-weighted_counts / total), total)
        boosts = np.array([term.boost for term in terms])
        is_word = np.array([term.role is not Role.BONUS and not term.is_stop_word for term in terms])
        shares = (rarity + np.log1p(_TELLING_PASSAGES / total)) * boosts * is_word
        return cls((rarity * boosts * occurs).astype(np.float32), (shares / (shares.sum() or 1)).astype(np.float32))


class Scored(NamedTuple):
    """The passages that may be among the best, in rising order."""

    passages: Array
    rows: Array
    kinds: Array
    priors: Array
    parts: dict[str, Array]  # of the score, without that of the conversation
    scores: Array  # their sum
    coverage: Array  # the share of the query that is in the passage
    found: Occurrences  # by address, in other passages too

    def best_places(self, size: int) -> Array:
        """For each conversation, the place of its best passage, or -1."""
        places, order = np.full(size, -1), self.scores.argsort(kind="stable")
        places[self.rows.take(order)] = order
        return places


class _Counts(NamedTuple):
    found: Occurrences  # by address
    columns: Array  # of each occurrence, its passage's place
    lines: Array  # and its term's
    passages: Array
    terms: Array
    frequencies: Array  # a line for each term, and a column for each passage


def _count(hits: Hits, found: Occurrences, terms: Array) -> _Counts:
    """`terms` is a mask that covers those of `found`."""
    packed = found.addresses << _PROBE_BITS
    packed |= found.probes
    packed.sort()
    found = Occurrences(packed >> _PROBE_BITS, packed & ((1 << _PROBE_BITS) - 1))
    passages = found.passages
    is_new = changes(passages)
    is_new[:1] = False
    columns = is_new.cumsum()
    is_new[:1] = True
    passages, terms = passages.compress(is_new), terms & (hits.term_counts > 0)
    lines = (terms.cumsum() - 1).take(hits.probe_terms).take(found.probes)
    frequencies = np.zeros((np.count_nonzero(terms), len(passages)), np.float32)
    np.add.at(frequencies.reshape(-1), lines * len(passages) + columns, hits.probe_strengths.take(found.probes))
    return _Counts(found, columns, lines, passages, terms.nonzero()[0], frequencies)


def best_share(hits: Hits, rarity: Rarity, found: Occurrences, terms: Array) -> Array:
    """For each conversation, the largest share of the query's weight that one passage holds. A cheap first look."""
    counts, snapshot = _count(hits, found, terms), hits.snapshot
    held = (rarity.weights.take(counts.terms) / rarity.weights.sum()) @ np.minimum(counts.frequencies, 1)
    held *= KIND_FACTORS.take(snapshot.passage_kinds.take(counts.passages))
    return best_by_row(snapshot.passage_rows.take(counts.passages), held, len(snapshot.table) + 1)[:-1]


def best_by_row(rows: Array, scores: Array, size: int, least: float = 0) -> Array:
    best = np.full(size, least, scores.dtype)
    np.maximum.at(best, rows, scores)
    return best


def score_passages(
    hits: Hits, rarity: Rarity, found: Occurrences, terms: Array, copies: Copies, leads: Array, wanted: list[int]
) -> Scored:
    """`leads` is what each conversation has scored so far. The `wanted` passages are candidates in any case."""
    counts, snapshot = _count(hits, found, terms), hits.snapshot
    passages, weights = counts.passages, rarity.weights.take(counts.terms)
    rows, kinds = snapshot.passage_rows.take(passages), snapshot.passage_kinds.take(passages)
    factors, lengths = KIND_FACTORS.take(kinds), snapshot.passage_lengths.take(passages)
    factors[(snapshot.passage_openings.take(passages) == OPENS_COMMAND) & (lengths >= _ENOUGH_WORDS)] = 1
    prior = priors(snapshot, passages)
    held = np.minimum(counts.frequencies, 1)

    estimates = scaled(weights @ held * factors) * (WEIGHTS["words"] + WEIGHTS["proximity"] / 2) + prior.clip(min=0)
    estimates += (rarity.shares.take(counts.terms) @ held > _NEARLY_ALL) * factors * WEIGHTS["coverage"]
    estimates += leads.astype(np.float32).take(rows)
    estimates[copies.originals_of(passages) >= 0] = -2
    least = np.partition(estimates, -_CANDIDATES)[-_CANDIDATES] if len(estimates) > _CANDIDATES else 0
    bests = best_by_row(rows, estimates * (kinds != int(Kind.TITLE)), len(leads))  # a title makes no snippet
    is_kept = estimates >= np.minimum(bests - 1, least).clip(min=0).take(rows)
    is_kept[passages.searchsorted(wanted)] = True
    kept = is_kept.nonzero()[0]

    beside = kept + _BESIDE
    is_beside = (beside >= 0) & (beside < len(passages)) & (rows.take(beside, mode="clip") == rows.take(kept))
    is_beside &= np.abs(passages.take(beside, mode="clip") - passages.take(kept)) <= len(_BESIDE) // 2
    shares = factors.take(beside, mode="clip") * is_beside * np.where(_BESIDE, _BESIDE_WEIGHT, 1).astype(np.float32)
    together = np.einsum("tbp,bp->tp", counts.frequencies.take(beside, axis=1, mode="clip"), shares)
    factors, relative = factors.take(kept), lengths.take(kept) * np.float32(1 / snapshot.mean_passage_length)
    word_weights = rarity.weights * hits.matching_terms * hits.telling_terms
    closeness = word_weights.take(counts.terms) @ _closeness(hits, counts, is_kept) / max(1e-20, word_weights.sum())
    coverage = rarity.shares.take(counts.terms) @ held.take(kept, axis=1)
    parts = {
        # The factor again, or injected text would shine by what stands beside it, and many echoes would add up.
        "words": scaled(weights @ saturated(together, relative, K1, _B) * factors) * WEIGHTS["words"],
        "proximity": closeness * factors * WEIGHTS["proximity"],
        # Only nearly all of the query counts. That lifts a line of output above talk that has some of its words.
        "coverage": coverage**4 * factors * WEIGHTS["coverage"],
        "opening": prior.take(kept).clip(min=0) * WEIGHTS["opening"],
    }
    passages, rows, kinds, prior = (column.take(kept) for column in (passages, rows, kinds, prior))
    return Scored(passages, rows, kinds, prior, parts, reduce(np.add, parts.values()), coverage, counts.found)


def _closeness(hits: Hits, counts: _Counts, is_kept: Array) -> Array:
    """For each term and kept passage, one over the distance to the nearest other term."""
    places = is_kept.take(counts.columns).nonzero()[0]
    places = places.compress(hits.matching_terms.take(counts.terms).take(counts.lines.take(places)))
    addresses, lines = counts.found.addresses.take(places), counts.lines.take(places)
    numbers, gaps = is_kept.cumsum() - 1, addresses[1:] - addresses[:-1]
    size = np.count_nonzero(is_kept)
    cells = lines * size + numbers.take(counts.columns.take(places))
    is_close = (gaps <= _NEAR) & (lines[1:] != lines[:-1]) & ((addresses[1:] ^ addresses[:-1]) >> POSITION_BITS == 0)
    values = is_close / np.maximum(gaps, 1).astype(np.float32)
    closeness = np.zeros((len(counts.terms), size), np.float32)
    for side in (cells[:-1], cells[1:]):
        np.maximum.at(closeness.reshape(-1), side, values)
    return closeness
