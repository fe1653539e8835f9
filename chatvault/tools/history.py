"""The coding-history tools, and how their answers are paged within `limit` and `max_bytes`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, Struct, structs

from chatvault.common.text import shortened
from chatvault.common.touched_files import CHANGES, Operation
from chatvault.errors import InvalidArgument, quoted
from chatvault.search.history.answers import FileTouch, Pattern, Plan, Session, SimilarQuery, Solution, Summary
from chatvault.search.history.api import HistoryRequest
from chatvault.search.history.handoff import LEAST_DETAIL, MOST_DETAIL, Handoff
from chatvault.search.history.sessions import BRIEF
from chatvault.search.history.summaries import Focus
from chatvault.search.history.tool_patterns import PatternType
from chatvault.tools.arguments import Index, Text, about
from chatvault.tools.context import Context
from chatvault.tools.filters import Scope, Timeframe
from chatvault.tools.replies import Corpus, Recollection, cut_note, encode, fitted, largest_fitting

T = TypeVar("T", bound=Struct)

_QUOTED_FIELDS = frozenset({"text", "old", "new", "command", "error", "prompt", "example", "title"})
_LEAST_CHARS = 20
_CHARS_PER_ITEM = 25  # a list is cut to one item for this many characters that a text may keep


class Results(Recollection, Generic[T], kw_only=True):
    results: list[T]
    next_offset: int | None = None
    corpus: Corpus
    notes: list[str] = []


def page_of(context: Context, asking: HistoryRequest, answers: Iterable[T], limit: int) -> Results[T]:
    max_bytes, offset = context.max_bytes, asking.offset
    taken: list[T] = []
    size, goes_on = 0, False
    for answer in answers:
        if goes_on := len(taken) == limit or (max_bytes is not None and size > max_bytes):
            break
        taken.append(answer)
        size += len(encode(answer)) if max_bytes else 0

    warnings = context.notes_within(asking.filters)

    def reply(results: list[T], *more_notes: str) -> Results[T]:
        count = len(results)
        has_more = goes_on or count < len(taken)
        notes = [*asking.notes, *warnings, *more_notes]
        if has_more and count < limit:
            notes.append(cut_note(count, "results", offset + count))
        if offset and not count:
            notes.append(f"offset={offset} is past the end.")
        return Results(
            results=results, next_offset=offset + count if has_more else None, corpus=context.corpus, notes=notes
        )

    whole = largest_fitting(lambda count: reply(taken[:count]), min(1, len(taken)), len(taken), max_bytes)
    if whole is not None:
        return whole
    note = f"Texts and lists were cut to fit. max_bytes={len(encode(reply(taken[:1]))) + 50} shows this result whole."
    return fitted(
        lambda chars: reply([_cut(first, chars) for first in taken[:1]], note), _LEAST_CHARS, max_bytes or 0, max_bytes
    )


def _cut(value: Any, chars: int, name: str = "") -> Any:
    if isinstance(value, Struct):
        return type(value)(**{field: _cut(inner, chars, field) for field, inner in structs.asdict(value).items()})
    if isinstance(value, list):
        return [_cut(item, chars) for item in value[: chars // _CHARS_PER_ITEM]]
    return shortened(value, chars) if isinstance(value, str) and name in _QUOTED_FIELDS else value


Limit = Annotated[int, Meta(ge=1, le=1000)]

_OPERATIONS = {
    "read": {Operation.READ},
    "edit": {Operation.EDIT, Operation.DELETE},
    "create": {Operation.CREATE},
    "all": set(Operation),
}
_CROWDING_CALLS = 8
_HINT = "One session has many of these calls. group_by=session (--group-by session) shows each session once."
_QUOTED_CHARS = {"summary": BRIEF, "detailed": 1500, "raw": None}


class CodingArguments(Scope, kw_only=True):
    # Without descriptions: search's say it, and seven repetitions would cost the client's context.
    project: Text | None = None
    timeframe: Timeframe | None = None


class Paged(CodingArguments, kw_only=True):
    offset: Index = 0

    def asking(self, context: Context) -> HistoryRequest:
        return HistoryRequest(self.filters(context.caller), self.offset)


class FileArguments(Paged, kw_only=True):
    filepath: Annotated[Text, about("The end of a path is enough, such as app/db.py")]
    operation_type: Literal["read", "edit", "create", "all"] = "all"
    limit: Limit = 15
    detail_level: Literal["summary", "detailed", "raw"] = "summary"
    group_by: Annotated[Literal["call", "session"], about("session: one result each, edits first")] = "call"


def find_file_context(context: Context, arguments: FileArguments) -> Results[FileTouch]:
    asking, operations = arguments.asking(context), _OPERATIONS[arguments.operation_type]
    path, size = arguments.filepath, _QUOTED_CHARS[arguments.detail_level]
    if arguments.group_by == "session":
        touches: Iterable[FileTouch] = islice(_by_session(context, asking, path, operations, size), asking.offset, None)
    else:
        touches = _with_hint(asking, context.history.file_touches(asking, path, operations, size, False))
    return page_of(context, asking, touches, arguments.limit)


def _by_session(
    context: Context, asking: HistoryRequest, path: str, operations: set[Operation], size: int | None
) -> Iterator[FileTouch]:
    """The sessions that changed the file, and then the others."""
    shown: set[str] = set()
    for wanted in [operations & CHANGES] * bool(operations & CHANGES and operations - CHANGES) + [operations]:
        own = HistoryRequest(asking.filters)
        for touch in context.history.file_touches(own, path, wanted, size, True):
            asking.notes += [note for note in own.notes if note not in asking.notes]
            if touch.id not in shown:
                shown.add(touch.id)
                yield touch
        # That nothing changed the file needs no note.
        if shown or wanted is operations:
            asking.notes += [note for note in own.notes if note not in asking.notes]


def _with_hint(asking: HistoryRequest, touches: Iterator[FileTouch]) -> Iterator[FileTouch]:
    counts = Counter[str]()
    for touch in touches:
        counts[touch.id] += 1
        if counts[touch.id] == _CROWDING_CALLS and _HINT not in asking.notes and not asking.offset:
            asking.notes.append(_HINT)
        yield touch


class ErrorArguments(Paged, kw_only=True):
    error_pattern: Annotated[Text, about("A few words, or a whole stack trace")]
    limit: Limit = 8


def get_error_solutions(context: Context, arguments: ErrorArguments) -> Results[Solution]:
    asking = arguments.asking(context)
    return page_of(context, asking, context.history.error_solutions(asking, arguments.error_pattern), arguments.limit)


class QueryArguments(Paged, kw_only=True):
    query: Text
    limit: Limit = 8


def find_similar_queries(context: Context, arguments: QueryArguments) -> Results[SimilarQuery]:
    asking = arguments.asking(context)
    return page_of(context, asking, context.history.similar_prompts(asking, arguments.query), arguments.limit)


class PatternArguments(Paged, kw_only=True):
    tool_name: Text | None = None
    pattern_type: PatternType = "tools"
    limit: Limit = 12


def find_tool_patterns(context: Context, arguments: PatternArguments) -> Results[Pattern]:
    asking = arguments.asking(context)
    if arguments.pattern_type == "commands" and arguments.project is None and not context.caller.is_remote:
        here = structs.replace(arguments, project=".").asking(context)
        if context.history.latest(HistoryRequest(here.filters)) is not None:
            asking = here
    patterns = context.history.tool_patterns(asking, arguments.pattern_type, arguments.tool_name)
    return page_of(context, asking, patterns, arguments.limit)


class SessionsArguments(Paged, kw_only=True):
    limit: Limit = 10
    include_summary: bool = True


def list_recent_sessions(context: Context, arguments: SessionsArguments) -> Results[Session]:
    asking = arguments.asking(context)
    return page_of(context, asking, context.history.recent_sessions(asking, arguments.include_summary), arguments.limit)


class SummaryArguments(CodingArguments, kw_only=True):
    session_id: Annotated[Text, about("An id, a unique prefix, or latest")]
    max_messages: Annotated[Limit, about("In each list")] = 10
    focus: Focus = "all"


def extract_compact_summary(context: Context, arguments: SummaryArguments) -> Results[Summary]:
    asking, history = HistoryRequest(arguments.filters(context.caller)), context.history
    if arguments.session_id.strip().lower() == "latest":
        rows = [] if (latest := history.latest(asking)) is None else [latest]
        if not rows and not asking.notes:
            asking.notes.append("There is no such coding session.")
    else:
        rows = [context.resolve(arguments.session_id)]
        if not history.is_allowed(asking, rows[0]):
            raise InvalidArgument(
                f"session_id: expected a session that passes the filters, got {quoted(arguments.session_id)}"
            )
    if rows and arguments.focus == "handoff":
        return _handoff(context, asking, history.handoff(asking, rows[0]))
    summaries = [history.summary(asking, row, arguments.max_messages, arguments.focus) for row in rows]
    if any(summary.omitted for summary in summaries):
        asking.notes.append("omitted counts what the lists leave out. A higher max_messages shows it.")
    return page_of(context, asking, summaries, 1)


def _handoff(context: Context, asking: HistoryRequest, handoff: Handoff) -> Results[Summary]:
    """As detailed as both its own limit and the reply's allow."""
    heading = structs.replace(
        handoff.summary,
        goal=None,
        outcome=None,
        files_changed=[],
        branches=[],
        commits=[],
        pull_requests=[],
        left_open=[],
        omitted={},
    )

    def reply(detail: int) -> Results[Summary]:
        summary = structs.replace(heading, handoff=handoff.text(detail))
        return Results(results=[summary], corpus=context.corpus, notes=[*asking.notes, *context.notes])

    return fitted(reply, LEAST_DETAIL, MOST_DETAIL, context.max_bytes)


class PlanArguments(QueryArguments, kw_only=True):
    limit: Limit = 10


def search_plans(context: Context, arguments: PlanArguments) -> Results[Plan]:
    asking = arguments.asking(context)
    asking.excludes_projects = bool(context.settings.exclude_projects)
    return page_of(context, asking, context.history.plans(asking, arguments.query), arguments.limit)
