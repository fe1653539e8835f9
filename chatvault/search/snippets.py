"""Gives a page's room to the passages that are most likely to hold the answer, whichever result they belong to."""

from collections.abc import Callable

import numpy as np

from chatvault.index.arrays import Array
from chatvault.model import Kind
from chatvault.search.cutter import Choice, Cutter
from chatvault.search.dialogue import Turns
from chatvault.search.hits import Hits
from chatvault.search.passages import KIND_FACTORS, Scored, best_by_row
from chatvault.search.ranking import Ranking
from chatvault.search.request import Request
from chatvault.search.snippet_text import (
    SHORT_BYTES,
    Snippet,
)

# A passage's value is the sum of these. One more makes it about e times as likely to hold the answer.
_CONVERSATION = 0.6  # times its conversation's score
_OWN = 0.5  # times its own
_COVERAGE = 1.5
_PRIOR = 0.75
_LITERAL = 10.0
_ANSWERED = 4  # how many of the best prompts are followed to their answers
_WORST = 12.0  # below the best of the page. Such a passage is shown only if its conversation has no other

_LEAST_ROOM = 400  # less is left to headings
_READS_PER_SNIPPET = 3  # the others turn out to be repeats

Amend = Callable[[list[Choice], dict[int, float]], list[Choice]]


def find_snippets(
    ranking: Ranking, request: Request, rows: Array, scores: Array | None, amend: Amend | None = None
) -> dict[int, list[Snippet]]:
    """For the conversations of a page. Without `scores` they are not ranked, and only hits are shown."""
    snippets: dict[int, list[Snippet]] = {row: [] for row in rows.tolist()}
    if not snippets:
        return snippets
    scored, wanted = ranking.passages_of(rows), request.room // SHORT_BYTES + 1
    bases = np.full(len(ranking.hits.snapshot.table), -np.inf, np.float32)
    bases[rows] = 0 if scores is None else _CONVERSATION * scores.take(rows)
    choices = _best_passages(ranking, scored, bases, wanted * _READS_PER_SNIPPET)
    if scores is not None and (request.kinds is None or Kind.REPLY in request.kinds):
        choices = _with_answers(ranking.hits, choices)
    if amend:
        choices = amend(choices, {row: bases.item(row) for row in snippets})
    choices.sort(key=lambda choice: -choice.value)

    cutter, room = Cutter(ranking, scored.found, snippets), max(request.room, _LEAST_ROOM)
    firsts = _firsts(choices)
    worst = choices[0].value - _WORST if choices else 0
    choices = [choice for choice in choices if choice.value >= worst or choice is firsts[choice.row]]
    # The first result is never only a heading.
    waiting = iter(sorted(choices, key=lambda choice: choice is not firsts.get(rows.item(0))))
    while room >= _LEAST_ROOM and (batch := cutter.enough_of(waiting, room)):
        room -= cutter.add(batch, repeats=scores is None)
    if request.snippet_for_each:
        cutter.add([first for row, first in firsts.items() if not snippets[row]], repeats=True)
    for own in snippets.values():
        # The first shows why the conversation matched, and an answer without a word of the query follows it.
        if own and (first := next((snippet for snippet in own if snippet.marks), None)) and not own[0].by_meaning:
            own.sort(key=lambda snippet: snippet is not first)
    return snippets


def _best_passages(ranking: Ranking, scored: Scored, bases: Array, count: int) -> list[Choice]:
    """The best `count`, and the best of each conversation."""
    values = bases.take(scored.rows) + _OWN * scored.scores + _COVERAGE * scored.coverage + _PRIOR * scored.priors
    values -= 3 * _WORST * (KIND_FACTORS.take(scored.kinds) < 0.1)  # injected text and echoes would only take up room
    if ranking.literals:
        values += _LITERAL * np.isin(scored.passages, list(ranking.literals.values()))
    values[scored.kinds == int(Kind.TITLE)] = -np.inf  # it is in the heading
    least = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    bests = best_by_row(scored.rows, values, len(bases), -np.inf)
    kept = (((values >= least) | (values == bests.take(scored.rows))) & (values > -np.inf)).nonzero()[0]
    kept = kept.take((-values.take(kept)).argsort(kind="stable"))
    choices, seen = list[Choice](), set[int]()
    for choice in map(Choice, *(column.take(kept).tolist() for column in (values, scored.rows, scored.passages))):
        if len(choices) < count or choice.row not in seen:
            choices.append(choice)
            seen.add(choice.row)
    return choices


def _with_answers(hits: Hits, choices: list[Choice]) -> list[Choice]:
    """A hit in a question leads to the reply that closed its turn. `choices` are in order."""
    snapshot, by_passage = hits.snapshot, {choice.passage: choice for choice in choices}
    turns: dict[int, Turns] = {}
    prompts = [choice for choice in choices if snapshot.passage_kinds.item(choice.passage) == Kind.PROMPT]
    for asked in prompts[:_ANSWERED]:
        if asked.row not in turns:
            turns[asked.row] = Turns(snapshot, asked.row)
        if (passage := turns[asked.row].answer_to(asked.passage)) is not None:
            answer = by_passage.setdefault(passage, Choice(-np.inf, asked.row, passage, has_hit=False))
            if answer.prompt is None:
                answer.value, answer.prompt = max(answer.value, asked.value), asked.passage
    return list(by_passage.values())


def _firsts(choices: list[Choice]) -> dict[int, Choice]:
    firsts: dict[int, Choice] = {}
    for choice in choices:
        firsts.setdefault(choice.row, choice)
    return firsts
