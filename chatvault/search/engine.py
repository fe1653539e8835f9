"""One search, from its text to a page of conversations."""

import numpy as np

from chatvault.errors import VaultError
from chatvault.index.arrays import Array
from chatvault.index.snapshot import Snapshot
from chatvault.search.filters import allowed_rows
from chatvault.search.forks import Forks
from chatvault.search.hits import Hits
from chatvault.search.ordering import best_first
from chatvault.search.passages import PassageScorer
from chatvault.search.query import Word, literals_of, without_sentence_marks, words_of
from chatvault.search.ranking import Exact, Ranking
from chatvault.search.request import Match, Page, Request
from chatvault.search.snippets import find_snippets
from chatvault.search.symbols import search_symbols
from chatvault.search.terms import Role, Terms

MAX_QUERY_WORDS = 2000


def search(snapshot: Snapshot, forks: Forks, request: Request) -> Page:
    allowed, notes = allowed_rows(snapshot.table, request.filters)
    words = words_of(request.query)
    if (length := sum(word.width for word in words)) > MAX_QUERY_WORDS:
        raise VaultError(f"query: expected at most {MAX_QUERY_WORDS} words, got {length}. Keep the most telling lines.")
    if not allowed.any():
        return Page([], 0, notes)
    if not words:
        return search_symbols(snapshot, request, allowed)

    terms, exact = _terms(request, words)
    hits = Hits(snapshot, terms, allowed)
    matched = _matching(hits, request)
    copies = forks.copies(matched)
    folded = copies.folded(hits)
    matched[list(folded)] = False
    rows = matched.nonzero()[0]
    if not len(rows):
        return Page([], 0, notes)

    counts = hits.per_row(hits.totals.counts, hits.matching_terms)
    scorer = PassageScorer(hits, allowed)
    scores, evidence = counts, None
    if request.sort == "relevance":
        ranking = Ranking(hits, scorer, copies, allowed, rows)
        scores, evidence = ranking.scores(request.half_life_days, exact), ranking.evidence
    end = request.offset + request.limit
    shown = best_first(snapshot.table, rows, None if request.sort == "newest" else scores, end)[request.offset :]
    snippets = find_snippets(hits, scorer, copies, shown, evidence)
    matches = [
        Match(
            row, float(scores[row]), int(counts[row]), snippets[row], [copy for copy in folded if folded[copy] == row]
        )
        for row in shown.tolist()
    ]
    return Page(matches, len(rows), notes)


def _terms(request: Request, words: list[Word]) -> tuple[Terms, Exact | None]:
    terms, ranked = Terms(), request.sort == "relevance"
    if request.mode == "phrase":
        terms.add_phrase(request.query, words)
    else:
        terms.add_words(words, inexact=ranked)
    if not ranked:
        return terms, None
    if request.mode == "any":
        terms.add_pairs(words)
    whole, literals = without_sentence_marks(request.query), literals_of(request.query)
    if request.mode == "phrase":
        if any(word.signs for word in words):
            return terms, Exact(terms.add_bonus(whole, words), whole)
        return terms, Exact(0, whole) if literals else None
    terms.add_literals([literal for literal in literals if literal.text != whole])
    if terms.telling_words > 1 or literals:
        term = terms.add_bonus(whole, words)
        return terms, Exact(term, whole) if literals else None
    return terms, None


def _matching(hits: Hits, request: Request) -> Array:
    present = np.ones(len(hits.totals.rows))
    if request.mode == "all":
        needed = hits.roles == Role.WORD
        has_all: Array = hits.per_row(present, needed) == needed.sum()
        return has_all
    return hits.per_row(present, hits.matching_terms) > 0
