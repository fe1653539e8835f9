"""One search, from its text to a page of conversations."""

from chatvault.errors import InvalidArgument
from chatvault.index.arrays import Array
from chatvault.index.entries import Column
from chatvault.index.snapshot import Snapshot
from chatvault.search.dates import Period
from chatvault.search.filters import allowed_rows, best_first
from chatvault.search.forks import Forks
from chatvault.search.fusion import Fusion, Similarity
from chatvault.search.hits import Hits
from chatvault.search.intent import read_intent
from chatvault.search.query import Role, Terms, Word, words_of
from chatvault.search.ranking import Ranking, rarity_among, whole_conversations
from chatvault.search.request import Explanation, Match, Page, Request
from chatvault.search.snippet_text import SHORT_BYTES, Mark, cut_snippet, read_around
from chatvault.search.snippets import find_snippets
from chatvault.search.typos import corrections, may_be_typo

# A query of punctuation alone, such as `=>`, has no word to look up, so the stored text is read, newest first.

_BUDGET_BYTES = 32 << 20


def search_symbols(snapshot: Snapshot, request: Request, allowed: Array) -> Page:
    wanted = request.query.strip().encode()
    rows = best_first(snapshot.table, allowed.nonzero()[0]).tolist()
    matches: list[Match] = []
    read = looked = 0
    for row in rows:
        if read > _BUDGET_BYTES or (request.sort != "matches" and len(matches) > request.offset + request.limit):
            break
        looked += 1
        title = snapshot.table.texts("title")[row] if request.kinds is None else ""
        match = Match(row, 1.0, title.encode().count(wanted), [])
        for place in snapshot.places(row):
            if request.kinds is not None and place.segment.message(place.number, "").kind not in request.kinds:
                continue
            text = place.segment.text.read(place.number)
            read += len(text) + 500
            match.count += text.count(wanted)
            if wanted in text and not match.snippets:
                mark = Mark(text.index(wanted), text.index(wanted) + len(wanted), 0)
                stretch = read_around(place, max(0, mark.start - SHORT_BYTES // 4), mark.end + SHORT_BYTES // 4)
                match.snippets.append(cut_snippet(stretch, [mark], mark, SHORT_BYTES))
                match.snippets[0].rank = len(matches)
        matches += [match] if match.count else []
    if request.sort == "matches":
        matches.sort(key=lambda match: -match.count)
    note = "The query has no words, so it was matched letter for letter"
    if looked < len(rows):
        note += f", in only the newest {looked} of {len(rows)} conversations. Add a word to search them all"
    return Page(
        matches[request.offset : request.offset + request.limit], len(matches), [note + "."], looked < len(rows)
    )


MAX_QUERY_WORDS = 2000


def search(snapshot: Snapshot, forks: Forks, request: Request, similarity: Similarity | None = None) -> Page:
    allowed, notes = allowed_rows(snapshot.table, request.filters)
    words = query_words(request.query)
    if not allowed.any():
        return Page([], 0, notes)
    if not words:
        return search_symbols(snapshot, request, allowed)

    intent = read_intent(request, words, {})
    if intent.asks_for_period and intent.period:
        return _list_period(snapshot, request, allowed, intent.period)
    hits = Hits(snapshot, intent.terms, allowed, request.kinds)
    corrects = request.sort == "relevance" and request.mode != "phrase"
    if corrected := _corrections(hits, words, allowed, request) if corrects else {}:
        intent = read_intent(request, words, corrected)
        hits = Hits(snapshot, intent.terms, allowed, request.kinds)

    totals = hits.totals_of(hits.matching_terms)
    counts = hits.per_row(totals, totals.counts)
    matched = _holding_all(hits) if request.mode == "all" else counts > 0
    fusion = Fusion.of(similarity, request, intent, hits, allowed)
    if fusion:
        matched[fusion.added] = True
    copies = forks.copies(matched)
    folded = fusion.refold(copies.folded(hits), copies) if fusion else copies.folded(hits)
    matched[list(folded)] = False
    rows = matched.nonzero()[0]
    if not len(rows):
        return Page([], 0, notes, corrected=corrected)

    ranking, scores = Ranking(hits, rarity_among(hits, allowed), copies), None
    if fusion:
        ranking.parts["meaning"] = fusion.part()
    if request.sort == "relevance":
        scores = ranking.scores(rows, whole_conversations(hits, allowed), intent, request.half_life_days)
    order = counts if request.sort == "matches" else scores
    shown = best_first(snapshot.table, rows, order, request.offset + request.limit)[request.offset :]
    snippets = find_snippets(ranking, request, shown, scores, fusion.amend if fusion else None)
    matches = [
        Match(
            row,
            float((counts if scores is None else scores)[row]),
            int(counts[row]),
            snippets[row],
            [copy for copy in folded if folded[copy] == row],
            explanation_of(ranking, row) if request.explain else None,
            by_meaning=fusion is not None and row in fusion.added,
        )
        for row in shown.tolist()
    ]
    if matches and not request.offset:
        matches[0].revisit = ranking.revisit(matches[0].row)
    is_weak = request.mode == "any" and ranking.is_weak and not (fusion and fusion.is_close)
    return Page(matches, len(rows), notes, corrected=corrected, is_weak=is_weak)


def query_words(query: str) -> list[Word]:
    words = words_of(query)
    if (length := sum(word.width for word in words)) > MAX_QUERY_WORDS:
        raise InvalidArgument(
            f"query: expected at most {MAX_QUERY_WORDS} words, got {length}. Keep the most telling lines."
        )
    return words


def _corrections(hits: Hits, words: list[Word], allowed: Array, request: Request) -> dict[str, str]:
    used, table = hits.term_rows, hits.snapshot.table
    unused = {term.text for term, count in zip(hits.terms, used, strict=True) if not count and not term.is_stop_word}
    suspects = [word for word in words if word.text in unused and word.is_simple and may_be_typo(word.folded)]
    if suspects and (request.kinds is not None or (table.visible & ~allowed).any()):
        # A word that only the filters hide is no typo.
        terms = Terms()
        terms.add_words(suspects, inexact=True)
        elsewhere = Hits(hits.snapshot, terms, table.visible).term_rows
        known = {term.text for term, count in zip(terms.terms, elsewhere, strict=True) if count}
        suspects = [word for word in suspects if word.text not in known]
    return corrections(hits.snapshot, list(dict.fromkeys(word.folded for word in suspects))) if suspects else {}


def _holding_all(hits: Hits) -> Array:
    needed = hits.roles == Role.WORD
    has_all: Array = hits.per_row(hits.totals_of(needed)) == needed.sum()
    return has_all


def _list_period(snapshot: Snapshot, request: Request, allowed: Array, period: Period) -> Page:
    table, (start, end) = snapshot.table, period.spans[0]
    rows = (allowed & (table[Column.STARTED_AT] < end) & (table[Column.UPDATED_AT] >= start)).nonzero()[0]
    shown = best_first(table, rows, None, request.offset + request.limit)[request.offset :]
    return period_page(shown.tolist(), len(rows), period)


def period_page(rows: list[int], total: int, period: Period) -> Page:
    note = f'The query has no keyword, so these are the conversations of "{period.text}", newest first.'
    return Page([Match(row, 0.0, 0, []) for row in rows], total, [note])


def explanation_of(ranking: Ranking, row: int) -> Explanation:
    hits = ranking.hits
    own = hits.totals.rows == row
    words: dict[str, int] = {}
    for number, count in zip(hits.totals.terms[own].tolist(), hits.totals.counts[own].tolist(), strict=True):
        term = hits.terms[number]
        words[f'"{term.text[:60]}"' if term.role is Role.BONUS else term.text[:60]] = count
    return Explanation(
        words,
        {name: round(float(values[row]), 3) for name, values in ranking.parts.items() if values[row]},
        {name: round(float(values[row]), 3) for name, values in ranking.factors.items() if values[row] != 1},
    )
