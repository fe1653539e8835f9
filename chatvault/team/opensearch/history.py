"""The cluster's answers to `history.questions.Questions`.

The cluster chooses the conversations that a question is about. They are fetched, and the embedded index's own code
answers from them.
"""

import os
from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np

from chatvault.common.shell import parts_of
from chatvault.common.touched_files import CHANGES, Operation
from chatvault.errors import quoted
from chatvault.index import labels
from chatvault.model import EndState, Kind
from chatvault.search.history.answers import FileTouch, Origin, Pattern, Plan, Session, SimilarQuery, Solution, Summary
from chatvault.search.history.api import History, HistoryRequest
from chatvault.search.history.error_text import read_error
from chatvault.search.history.files import bearing_on
from chatvault.search.history.handoff import Handoff
from chatvault.search.history.origin_evidence import OriginQuestion
from chatvault.search.history.summaries import Focus
from chatvault.search.history.tool_patterns import PatternType
from chatvault.search.language import STOP_WORDS
from chatvault.search.passages import inverse_frequency
from chatvault.search.query import Terms, Word, in_sequence, words_of
from chatvault.search.request import Filters
from chatvault.sources.kit.plans import PLAN_REQUEST, PLAN_TOOL
from chatvault.sources.registry import CORPUS
from chatvault.team.opensearch.access import ScopedReader
from chatvault.team.opensearch.candidates import MOST_SCORED
from chatvault.team.opensearch.client import Json, all_of, any_of, between, none_of, term, terms, where, worth
from chatvault.team.opensearch.documents import FAILED, tool_label
from chatvault.team.opensearch.heads import BEST_FIRST, NEWEST_FIRST
from chatvault.team.opensearch.origins import MOST_FILES, load_suspects
from chatvault.team.opensearch.scratch_index import Loader
from chatvault.team.opensearch.terms import matchers_of, phrase, saturating, take_census
from chatvault.team.opensearch.view import IS_SUBAGENT, ClusterView

_LEAST_SHARE = 0.3  # of a line's weight; well below what `history.error_matching` asks of a message
_MOST_LINES = 12
_WORDS_PER_LINE = 24
_ORDER_BONUS = 0.3
_FAILED_BONUS = 0.2


def file_clue(path: str, operations: Collection[Operation]) -> Json:
    parts = parts_of(path.strip().lower().removeprefix("~/"))
    if not parts:
        return any_of()
    name, letters = labels.name_prefix(parts[-1]).decode(), [operation[0] for operation in operations]
    if len(parts) == 1:
        return any_of(*({"wildcard": {"labels": f"{name}*{letter}"}} for letter in letters))
    folders = labels.folder_hash(parts[-2]).decode(), labels.NO_FOLDER.decode()
    return terms("labels", [name + folder + letter for folder in folders for letter in letters])


def words_clue(scoped: ScopedReader, scope: Json, text: str, kind: Kind) -> Json:
    """Scores messages of one kind by the words of a text, in any of their forms."""
    words = _telling(words_of(text))[:MOST_SCORED]
    query = Terms()
    query.add_words(words, inexact=True)
    query.add_pairs(words)
    found = [where(matcher.brief, term("kind", kind)) for matcher in matchers_of(query)[: 2 * MOST_SCORED]]
    weights = [rarity * own.boost for rarity, own in zip(_rarities(scoped, scope, found), query.terms, strict=False)]
    return any_of(*map(saturating, found, weights))


def error_clue(scoped: ScopedReader, scope: Json, text: str) -> Json:
    """Scores outputs and prompts by the share of an error's line that they hold."""
    lines = [[words_of(stretch) for stretch in line.stretches] for line in read_error(text).lines[:_MOST_LINES]]
    line_words = [_telling([word for stretch in line for word in stretch][:_WORDS_PER_LINE]) for line in lines]
    kinds = terms("kind", (Kind.TOOL_RESULT, Kind.PROMPT, Kind.CONTEXT))
    queries = {word.steps: phrase(word.steps) for words in line_words for word in words}
    rarities = dict(
        zip(queries, _rarities(scoped, scope, [where(own, kinds) for own in queries.values()]), strict=True)
    )
    scored = []
    for line, words in zip(lines, line_words, strict=True):
        if words:
            total = sum(rarities[word.steps] for word in words)
            share = any_of(*(worth(rarities[word.steps] / total, queries[word.steps]) for word in words))
            enough = {"function_score": {"query": share, "min_score": _LEAST_SHARE}}
            in_order = worth(_ORDER_BONUS, phrase(in_sequence(max(line, key=len)[:_WORDS_PER_LINE])))
            scored.append(
                {"function_score": {"query": {"bool": {"must": enough, "should": in_order}}, "weight": total}}
            )
    best_line = {"dis_max": {"queries": scored or [any_of()], "tie_breaker": 0.3}}
    failed = {"filter": term("labels", FAILED), "weight": 1 + _FAILED_BONUS}
    return where({"function_score": {"query": best_line, "functions": [failed]}}, kinds)


def plan_clue() -> Json:
    """Messages that present a plan, or hand one over."""
    handing_over = all_of(term("kind", Kind.PROMPT), phrase(in_sequence(words_of(PLAN_REQUEST))))
    return any_of(term("labels", tool_label(PLAN_TOOL)), handing_over)


def _telling(words: list[Word]) -> list[Word]:
    distinct = list({word.steps: word for word in words}.values())
    return [word for word in distinct if word.folded not in STOP_WORDS] or distinct


def _rarities(scoped: ScopedReader, scope: Json, queries: list[Json]) -> list[float]:
    """Smoothed, or among few conversations one unknown word would outweigh a whole line of known ones."""
    census = take_census(scoped, scope, queries)
    rarities: list[float] = inverse_frequency(census.holders + 1, census.conversations + 100).tolist()
    return rarities


_BEST = 50  # conversations examined for a question that ranks its answers
_BATCH = 20  # conversations fetched at a time for one whose answers go by time
_FRUITLESS_BATCHES = 10
_SUMMARY_BYTES = 64 << 20
_GOAL_BYTES = 1 << 18
_TITLE_WORDS = 5
_IS_SESSION = none_of(term("source", CORPUS))
_IS_PLAN = all_of(term("is_document", True), between("size", 1, None))  # its text is its first message


class ClusterHistory:
    def __init__(self, view: ClusterView) -> None:
        self._view, self._heads, self._scoped = view, view.met, view.met.scoped

    def file_touches(
        self, asking: HistoryRequest, path: str, operations: Collection[Operation], size: int | None, by_session: bool
    ) -> Iterator[FileTouch]:
        return islice(self._touches(asking, path, operations, size, by_session), asking.offset, None)

    def origins(self, asking: HistoryRequest, question: OriginQuestion) -> Iterator[Origin]:
        files = sorted((file for change in question.changes for file in change.files), key=lambda own: -len(own.added))
        paths = list(dict.fromkeys(path for file in files for path in file.paths))
        if len(paths) > MOST_FILES:
            asking.notes.append(f"Sessions were looked for by only the {MOST_FILES} files with the most added lines.")
        changing = any_of(*(file_clue(path, CHANGES) for path in paths[:MOST_FILES]))
        return History(load_suspects(self._heads, question, changing, asking.notes)).origins(asking, question)

    def error_solutions(self, asking: HistoryRequest, text: str) -> Iterator[Solution]:
        scope = self._scope(asking)
        history = self._best(asking, scope, error_clue(self._scoped, scope, text))
        return history.error_solutions(_unfiltered(asking), text)

    def similar_prompts(self, asking: HistoryRequest, query: str) -> Iterator[SimilarQuery]:
        scope = self._scope(asking)
        history = self._best(asking, scope, words_clue(self._scoped, scope, query, Kind.PROMPT))
        return history.similar_prompts(_unfiltered(asking), query)

    def tool_patterns(self, asking: HistoryRequest, kind: PatternType, tool_name: str | None) -> Iterator[Pattern]:
        loader, sessions = Loader(self._heads, asking.notes), all_of(self._scope(asking), _IS_SESSION)
        rows, total = list[int](), 0
        if tool_name is not None:
            using = self._scoped.having(term("labels", tool_label(tool_name)))
            rows, total = loader.affordable(all_of(sessions, using), NEWEST_FIRST)
        if not rows:  # they also show which tools there are
            rows, total = loader.affordable(sessions, NEWEST_FIRST)
        if len(rows) < total:
            asking.notes.append(
                f"These are the counts of only the newest {len(rows)} of {total} sessions. "
                "A project or timeframe chooses others."
            )
        return History(loader.load(rows)).tool_patterns(_unfiltered(asking), kind, tool_name)

    def plans(self, asking: HistoryRequest, query: str) -> Iterator[Plan]:
        filters = asking.filters
        scope = self._heads.scope(Filters(since=filters.since, until=filters.until), _IS_PLAN)
        plans = self._best_rows(asking, scope, words_clue(self._scoped, scope, query, Kind.REPLY))
        dated = self._heads.scope(filters, _IS_SESSION)
        paths = [self._heads.seen[row].version.path for row in plans]
        names = ["/".join((os.path.basename(os.path.dirname(path)), os.path.basename(path))) for path in paths]
        writing = any_of(*(file_clue(name, set(Operation)) for name in names))
        loader, sessions = Loader(self._heads, asking.notes), self._heads.scope(filters.of_project)
        authors, total = loader.affordable(all_of(sessions, self._scoped.having(writing)), NEWEST_FIRST)
        either = any_of(*(words_clue(self._scoped, dated, query, kind) for kind in (Kind.PROMPT, Kind.TOOL_CALL)))
        planning = self._best_rows(asking, dated, where(either, plan_clue()))
        if len(authors) < total:
            asking.notes.append(f"A plan's session was looked for in only the newest {len(authors)} of {total}.")
        # With one of each, it is not said that there are no plans, or that the project is unknown, when neither is so.
        samples = self._heads.find(*({"query": own, "sort": NEWEST_FIRST, "size": 1} for own in (_IS_PLAN, sessions)))
        if not samples[1].rows:
            asking.notes += self._heads.notes_on(filters.of_project)
        rows = list(dict.fromkeys(plans + authors + planning + samples[0].rows + samples[1].rows))
        owners = np.array([self._heads.seen[row].owner for row in rows])
        return History(loader.load(rows, any_of(writing, plan_clue()))).plans(asking, query, owners)

    def recent_sessions(self, asking: HistoryRequest, with_summary: bool) -> Iterator[Session]:
        return self._sessions(self._newest(asking), asking.offset, with_summary)

    def latest(self, asking: HistoryRequest) -> int | None:
        """The caller's own, if there is one."""
        sessions = self._newest(asking)
        queries = all_of(sessions, term("owner", self._scoped.access.person)), sessions
        own, every = self._heads.find(*({"query": query, "sort": NEWEST_FIRST, "size": 1} for query in queries))
        if every.rows and not own.rows:
            owner = self._heads.seen[every.rows[0]].owner
            asking.notes.append(f"You have no such session in the team's vault. This one belongs to {quoted(owner)}.")
        return next(iter(own.rows + every.rows), None)

    def summary(self, asking: HistoryRequest, row: int, most: int, focus: Focus) -> Summary:
        return self._around(asking, row).summary(asking, 0, most, focus)

    def handoff(self, asking: HistoryRequest, row: int) -> Handoff:
        return self._around(asking, row, self._heads.conversation(row).title).handoff(asking, 0)

    def _around(self, asking: HistoryRequest, row: int, *plan_titles: str) -> History:
        """A session as row 0, with its subagents and those that share a plan with it."""
        loader = Loader(self._heads, asking.notes, _SUMMARY_BYTES)
        children, total = loader.affordable(self._view.children(row), NEWEST_FIRST)
        if len(children) < total:
            asking.notes.append(f"Only the latest {len(children)} of the session's {total} subagents were examined.")
        rows = list(dict.fromkeys([row, *children, *self._sharing_plans(loader, [row], *plan_titles)]))
        return History(loader.load(rows))

    def is_allowed(self, asking: HistoryRequest, row: int) -> bool:
        return bool(self._heads.page(all_of(self._scope(asking), self._heads.keys([row])), NEWEST_FIRST, 0, 0).total)

    def _scope(self, asking: HistoryRequest) -> Json:
        asking.notes += self._heads.notes_on(asking.filters)
        return self._heads.scope(asking.filters)

    def _newest(self, asking: HistoryRequest) -> Json:
        return all_of(self._scope(asking), _IS_SESSION, none_of(IS_SUBAGENT))

    def _best(self, asking: HistoryRequest, scope: Json, clue: Json) -> History:
        return History(Loader(self._heads, asking.notes).load(self._best_rows(asking, scope, clue), clue))

    def _best_rows(self, asking: HistoryRequest, scope: Json, clue: Json) -> list[int]:
        query = where(self._scoped.having(clue, "max"), scope)
        rows, total = Loader(self._heads, asking.notes).affordable(query, BEST_FIRST, most=_BEST)
        if len(rows) < total:
            asking.notes.append(
                f"Only the {len(rows)} best of {total} matching conversations were examined. "
                "A project or timeframe chooses others."
            )
        return rows

    def _sessions(self, query: Json, offset: int, with_summary: bool) -> Iterator[Session]:
        loader = Loader(self._heads, [], _GOAL_BYTES)  # all that is read is the first prompt
        while rows := loader.affordable(query, NEWEST_FIRST, offset, _BATCH)[0]:
            ids = {self._heads.conversation(row).id for row in rows}
            history = History(loader.load(list(dict.fromkeys(rows + self._sharing_plans(loader, rows)))))
            yield from (
                own for own in history.recent_sessions(HistoryRequest(Filters()), with_summary) if own.id in ids
            )
            offset += len(rows)

    def _sharing_plans(self, loader: Loader, rows: list[int], *more: str) -> list[int]:
        """The sessions with a plan in which one of these ends, or with one of `more` titles."""
        endings = (self._heads.conversation(row).ending for row in rows)
        titles = [*more, *(ending.text for ending in endings if ending and ending.state is EndState.PLANNED)]
        phrases = [phrase(in_sequence(words[:_TITLE_WORDS])) for words in map(words_of, titles) if words]
        query = self._heads.scope(Filters(), self._scoped.having(all_of(plan_clue(), any_of(*phrases))))
        return loader.affordable(query, NEWEST_FIRST, 0, _BATCH)[0] if phrases else []

    def _touches(
        self, asking: HistoryRequest, path: str, operations: Collection[Operation], size: int | None, by_session: bool
    ) -> Iterator[FileTouch]:
        scope, loader = self._scope(asking), Loader(self._heads, asking.notes)
        sought = {*operations, Operation.CREATE} if Operation.EDIT in operations else operations
        query, clue = (
            all_of(scope, self._scoped.having(file_clue(path, sought))),
            file_clue(path, bearing_on(operations)),
        )
        offset, fruitless, is_touched = 0, 0, False
        while rows := loader.affordable(query, NEWEST_FIRST, offset, _BATCH)[0]:
            if fruitless == _FRUITLESS_BATCHES:
                asking.notes.append(f"Only the newest {offset} sessions with a file of this name were examined.")
                return
            ids = {self._heads.conversation(row).id for row in rows}
            offset, fruitless = offset + len(rows), fruitless + 1
            history = History(loader.load(rows + self._relatives(loader, query, rows), clue))
            for touch in history.file_touches(HistoryRequest(Filters()), path, operations, size, by_session):
                if touch.id in ids:
                    fruitless, is_touched = 0, True
                    yield touch
        if not is_touched:
            # Among the files of the same name, that code finds one to suggest. It also refuses a path without a name.
            clue = file_clue("".join(parts_of(path)[-1:]), operations)
            rows = loader.affordable(all_of(scope, self._scoped.having(clue)), NEWEST_FIRST, 0, 1)[0]
            yield from History(loader.load(rows, clue)).file_touches(
                _unfiltered(asking, 0), path, operations, size, by_session
            )

    def _relatives(self, loader: Loader, query: Json, rows: list[int]) -> list[int]:
        """Their forks and originals, so that what they share is shown once."""
        points = {f"{point:x}" for row in rows for point in self._heads.seen[row].version.conversation.fork_points}
        others = all_of(query, terms("forks", points), none_of(self._heads.keys(rows)))
        return loader.affordable(others, NEWEST_FIRST, 0, _BATCH)[0] if points else []


def _unfiltered(asking: HistoryRequest, offset: int | None = None) -> HistoryRequest:
    """For conversations that have passed the filters. It adds to the same notes."""
    local = HistoryRequest(Filters(), asking.offset if offset is None else offset)
    local.notes = asking.notes
    return local
