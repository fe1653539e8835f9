"""Orders conversations, in two rounds.

The first scores every matching conversation as a whole. The second adds to each leader the score of its best passage.
The leaders' number is fixed, so all pages of a query come from one order.
"""

from functools import reduce

import numpy as np

from chatvault.common.times import CLOCK_SKEW_MS, DAY_MS, now_ms
from chatvault.index.arrays import Array
from chatvault.index.entries import Column, Flag
from chatvault.index.snapshot import Place
from chatvault.model import Conversation, Kind
from chatvault.search.dialogue import Turns
from chatvault.search.filters import best_first
from chatvault.search.forks import Copies
from chatvault.search.hits import Hits
from chatvault.search.intent import Intent
from chatvault.search.literals import LiteralCheck
from chatvault.search.passages import (
    KIND_FACTORS,
    WEIGHTS,
    Rarity,
    Scored,
    best_by_row,
    best_share,
    inverse_frequency,
    saturated,
    scaled,
    score_passages,
)
from chatvault.search.request import Revisit
from chatvault.search.snippet_text import is_copy, read_passage, shingles

FINALISTS = 20
# In the first round, loading more than this costs more than it tells.
_AFFORDABLE_OCCURRENCES = 12_000
# A conversation that keeps returning to a word is about it, so saturation comes late.
K1 = 4.0
B = 0.75
_PROMISING = 4  # of the finalists
_PROMISING_SHARE = 0.4
_FEW_WORDS = 5
RECENCY_BOOST = 0.05
DATE_BOOST = 1.0
_ABOUT_OTHERS = 0.4
_ASKING_SHARE = 0.5
_JUST_BELOW = 0.99
_RIVALS = 4  # after the leader, in which the original of its best passage is looked for
_COPY_COVERAGE = 0.8
_FEWEST_COPIED = 20  # words
_GOOD_COVERAGE = 0.36
_REVISIT_SCORE, _REVISIT_COVERAGE = 0.7, 0.8  # as shares of the earlier conversation's
_MOST_OF_QUERY = 0.5
_HOUR_MS = 3_600_000


def end_of_hour() -> int:
    """Ages count from here, so that the order holds still while someone pages through it."""
    return (now_ms() // _HOUR_MS + 1) * _HOUR_MS


def recency(updated: Array, half_life_days: float, now: int) -> Array:
    is_believable = updated <= now + CLOCK_SKEW_MS
    boost: Array = 1 + RECENCY_BOOST * is_believable * np.exp2(np.minimum(updated - now, 0) / (half_life_days * DAY_MS))
    return boost


def rarity_among(hits: Hits, allowed: Array) -> Rarity:
    counts = np.bincount(hits.totals.terms, hits.totals.weights, len(hits.terms))
    words = float(hits.snapshot.row_lengths @ allowed)
    return Rarity.of(hits.terms, counts, hits.term_counts > 0, words, int(allowed.sum()))


def whole_conversations(hits: Hits, allowed: Array) -> Array:
    """BM25. A conversation that only read a word counts as a fraction of one that holds it."""
    totals, lengths, count = hits.totals_of(hits.telling_terms), hits.snapshot.row_lengths, int(allowed.sum())
    holding = np.bincount(totals.terms, np.minimum(totals.weights, 1), len(hits.terms))
    rarity = inverse_frequency(holding, count) * hits.boosts
    relative = lengths.take(totals.rows) / max(1.0, lengths @ allowed / count)
    return hits.per_row(totals, saturated(totals.weights, relative, K1, B) * rarity.take(totals.terms))


class Ranking:
    def __init__(self, hits: Hits, rarity: Rarity, copies: Copies) -> None:
        self.hits, self.rarity, self._copies = hits, rarity, copies
        self._table = hits.snapshot.table
        # A score is the sum of the parts times all the factors. Each is indexed by row.
        self.parts: dict[str, Array] = {}
        self.factors: dict[str, Array] = {}
        self.literals: dict[int, int] = {}  # conversations that hold the query to the letter, and in which passage
        self._finalists: set[int] = set()
        self._scored: Scored | None = None  # their passages
        self._best: Array = np.empty(0, np.int64)  # by row, the place of its best one

    def scores(self, rows: Array, whole: Array, intent: Intent, half_life_days: float) -> Array:
        """`whole` is each conversation's BM25."""
        table, hits = self._table, self.hits
        self.parts["conversation"] = scaled(whole) * WEIGHTS["conversation"]
        if half_life_days:
            self.factors["recency"] = recency(table[Column.UPDATED_AT], half_life_days, end_of_hour())
        if intent.period:
            closeness = intent.period.closeness(table[Column.STARTED_AT], table[Column.UPDATED_AT])
            self.factors["date"] = 1 + DATE_BOOST * closeness
        if (is_about_others := table.flagged(Flag.ABOUT_OTHERS)).any():
            self.factors["about_others"] = np.where(is_about_others, _ABOUT_OTHERS, 1)
        order, holds = self.total(), np.zeros(len(table), bool)
        if len(rows) > FINALISTS:
            promising = self._promising(rows, order)
            order = order.copy()
            order[promising] += order.max()
        if intent.exact:
            self.literals = LiteralCheck(hits, self._copies, intent.exact, FINALISTS).holders(rows, order)
            holds[list(self.literals)] = True
            order = order + (order.max() + 1) * holds
        finalists = best_first(table, rows, order, FINALISTS)
        self._scored = scored = self.passages_of(finalists)
        self._finalists, self._best = set(finalists.tolist()), scored.best_places(len(table))
        for name, scores in scored.parts.items():
            self.parts[name] = np.append(scores, 0).take(self._best)
        asking = self._demote_asking(scored, finalists)
        if intent.exact and self.literals:
            holds[asking if " " in intent.exact.text else []] = False
            self.parts["literal"] = (self.total().max() + 1e-3) * holds / self._factor()
        self._demote_copy(scored, finalists)
        return self.total()

    def total(self) -> Array:
        total: Array = reduce(np.add, self.parts.values()) * self._factor()
        return total

    def passages_of(self, rows: Array) -> Scored:
        """The best passages of at least these conversations."""
        if self._scored is not None and self._finalists.issuperset(rows.tolist()):
            return self._scored
        hits, size = self.hits, len(self._table)
        leads, terms = self.parts.get("conversation", np.zeros(size)), hits.telling_terms
        found = hits.occurrences(terms, rows, with_common_parts=False)
        literals = [self.literals[row] for row in rows.tolist() if row in self.literals]
        scored = score_passages(hits, self.rarity, found, terms, self._copies, leads, literals)
        # Some match only by a common part of identifiers, and some only by stop words.
        for more in (terms, ~terms):
            if len(waiting := rows.compress(np.bincount(scored.rows, None, size).take(rows) == 0)):
                others = found.where(~np.isin(hits.snapshot.passage_rows.take(found.passages), waiting))
                found, terms = found.joined([others, hits.occurrences(more, waiting)]), terms | more
                scored = score_passages(hits, self.rarity, found, terms, self._copies, leads, literals)
        return scored

    @property
    def is_weak(self) -> bool:
        """Whether no passage of the leaders holds a good share of the query, its rarer words counting most."""
        if (scored := self._scored) is None or self.literals:
            return False
        return bool((scored.coverage * KIND_FACTORS.take(scored.kinds)).max(initial=0) < _GOOD_COVERAGE)

    def revisit(self, row: int) -> Revisit | None:
        """The best of the later conversations of the project in which nearly as much of the query was said."""
        if (scored := self._scored) is None or row not in self._finalists or self.is_weak:
            return None
        if np.count_nonzero(self.rarity.shares) < 2:  # one word is no matter
            return None
        table, scores = self._table, self.total()
        said = scored.coverage * (scored.kinds <= int(Kind.REPLY))
        coverage, updated = best_by_row(scored.rows, said, len(table)), table[Column.UPDATED_AT]
        enough = max(_MOST_OF_QUERY, _REVISIT_COVERAGE * coverage[row])
        later = (coverage >= enough) & (scores >= _REVISIT_SCORE * scores[row]) & (updated > updated[row])
        if not later.any():
            return None
        own = table.shown(row)
        for other in best_first(table, later.nonzero()[0], scores).tolist():
            found = table.shown(other)
            if _may_go_on_with(found, own):
                place, _ = self.hits.snapshot.locate(scored.passages.item((said * (scored.rows == other)).argmax()))
                if (_time_of(place) or found.updated_at) > own.updated_at:
                    return Revisit(other, place.position)
        return None

    def _factor(self) -> Array:
        return reduce(np.multiply, self.factors.values()) if self.factors else np.ones(len(self._table))

    def _promising(self, rows: Array, scores: Array) -> Array:
        """A few conversations that may be about something else, but have much of the query in one passage."""
        hits, weights = self.hits, self.rarity.weights
        counts = hits.term_counts * hits.telling_terms
        if np.count_nonzero(counts * hits.matching_terms) > _FEW_WORDS:
            # So many words tell the subject. Only the whole query, word for word, tells more.
            verbatim = hits.per_row(hits.totals_of(np.arange(len(counts)) == len(counts) - 1)) > 0
            return best_first(self._table, rows.compress(verbatim.take(rows)), scores, _PROMISING)
        order = counts.argsort()
        rare = np.zeros(len(counts), bool)
        rare[order] = counts[order].cumsum() <= _AFFORDABLE_OCCURRENCES
        rare &= counts > 0
        if np.count_nonzero(counts) < 2 or weights @ rare < _PROMISING_SHARE * weights.sum():
            return rows[:0]
        shares = best_share(hits, self.rarity, hits.occurrences(rare, with_common_parts=False), rare) * self._factor()
        rows = rows.compress(shares.take(rows) >= _PROMISING_SHARE)
        return best_first(self._table, rows, shares + scores / 100, _PROMISING)

    def _demote_asking(self, scored: Scored, finalists: Array) -> list[int]:
        """The running session holds the question word for word. Keep it below the best one that has an answer."""
        snapshot, table = self.hits.snapshot, self._table
        updated = table[Column.UPDATED_AT]
        lately = min(now_ms(), updated.max(initial=0, where=table.visible)) - _HOUR_MS
        asking = [
            row
            for row in finalists.compress(updated.take(finalists) >= lately).tolist()
            if table.texts("source")[row] != "corpus"
            and (best := self._best.item(row)) >= 0
            and Turns(snapshot, row).is_only_asking(scored.passages.item(best))
        ]
        if not asking:
            return []
        scores = self.total()
        others = (row for row in best_first(table, finalists, scores).tolist() if row not in asking)
        if (answered := next((row for row in others if Turns(snapshot, row).has_reply), None)) is None:
            return []
        self.factors["asking"] = np.ones(len(table))
        self.factors["asking"][asking] = np.minimum(1, _ASKING_SHARE * scores[answered] / scores[asking].clip(min=1e-9))
        return asking

    def _demote_copy(self, scored: Scored, finalists: Array) -> None:
        """A plan or a summary that repeats what an earlier conversation's agent wrote goes just below that one."""
        snapshot, scores = self.hits.snapshot, self.total()
        leader, *rivals = best_first(self._table, finalists, scores, 1 + _RIVALS).tolist()
        best = self._best.item(leader)
        if best < 0 or scored.kinds.item(best) not in (Kind.PROMPT, Kind.SUMMARY, Kind.TOOL_CALL):
            return
        place, local = snapshot.locate(scored.passages.item(best))
        for rival in rivals:
            # The same text scores nearly the same, so others need not be read.
            if (other := self._best.item(rival)) < 0 or scored.coverage[other] < _COPY_COVERAGE * scored.coverage[best]:
                continue
            if scored.kinds.item(other) not in (Kind.REPLY, Kind.TOOL_CALL):
                continue
            earlier, its_local = snapshot.locate(scored.passages.item(other))
            if 0 < _time_of(earlier) < _time_of(place):
                own = shingles(place.segment.text.read(place.number, *place.segment.passage_span(place.number, local)))
                if len(own) >= _FEWEST_COPIED and is_copy(own, shingles(read_passage(earlier, its_local).data)):
                    self.factors["copy"] = np.ones(len(scores))
                    self.factors["copy"][leader] = _JUST_BELOW * scores[rival] / scores[leader]
                    return


def _may_go_on_with(later: Conversation, earlier: Conversation) -> bool:
    is_family = later.parent_id == earlier.id or earlier.parent_id == later.id
    files = set(later.changed_files), set(earlier.changed_files)
    is_other_work = all(files) and files[0].isdisjoint(files[1])
    return later.project == earlier.project and not (is_family or is_other_work or later.about_others)


def _time_of(place: Place) -> int:
    return place.segment.message(place.number, "").time
