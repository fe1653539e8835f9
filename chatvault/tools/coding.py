"""The seven coding-history tools."""

from typing import Annotated, Literal

from msgspec import Meta

from chatvault.calls.touches import Operation
from chatvault.errors import VaultError, quoted
from chatvault.history.answers import FileTouch, Pattern, Plan, Session, SimilarQuery, Solution, Summary
from chatvault.history.patterns import PatternType
from chatvault.history.questions import Asking
from chatvault.history.sessions import BRIEF
from chatvault.history.summaries import Focus
from chatvault.tools.arguments import Index, Text, about
from chatvault.tools.context import Context
from chatvault.tools.paging import Results, page_of
from chatvault.tools.periods import Scope, Timeframe

Limit = Annotated[int, Meta(ge=1, le=1000)]

_OPERATIONS = {
    "read": {Operation.READ},
    "edit": {Operation.EDIT, Operation.DELETE},
    "create": {Operation.CREATE},
    "all": set(Operation),
}
_QUOTED_CHARS = {"summary": BRIEF, "detailed": 1500, "raw": None}


class CodingArguments(Scope, kw_only=True):
    # Without descriptions: search's say it, and seven repetitions would cost the client's context.
    project: Text | None = None
    timeframe: Timeframe | None = None


class Paged(CodingArguments, kw_only=True):
    offset: Index = 0

    def asking(self) -> Asking:
        return Asking(self.filters(), self.offset)


class FileArguments(Paged, kw_only=True):
    filepath: Annotated[Text, about("The end of a path is enough, such as app/db.py")]
    operation_type: Literal["read", "edit", "create", "all"] = "all"
    limit: Limit = 15
    detail_level: Literal["summary", "detailed", "raw"] = "summary"


def find_file_context(context: Context, arguments: FileArguments) -> Results[FileTouch]:
    asking, operations = arguments.asking(), _OPERATIONS[arguments.operation_type]
    touches = context.history.file_touches(
        asking, arguments.filepath, operations, _QUOTED_CHARS[arguments.detail_level]
    )
    return page_of(context, asking, touches, arguments.limit)


class ErrorArguments(Paged, kw_only=True):
    error_pattern: Annotated[Text, about("A few words, or a whole stack trace")]
    limit: Limit = 8


def get_error_solutions(context: Context, arguments: ErrorArguments) -> Results[Solution]:
    asking = arguments.asking()
    return page_of(context, asking, context.history.error_solutions(asking, arguments.error_pattern), arguments.limit)


class QueryArguments(Paged, kw_only=True):
    query: Text
    limit: Limit = 8


def find_similar_queries(context: Context, arguments: QueryArguments) -> Results[SimilarQuery]:
    asking = arguments.asking()
    return page_of(context, asking, context.history.similar_prompts(asking, arguments.query), arguments.limit)


class PatternArguments(Paged, kw_only=True):
    tool_name: Text | None = None
    pattern_type: PatternType = "tools"
    limit: Limit = 12


def find_tool_patterns(context: Context, arguments: PatternArguments) -> Results[Pattern]:
    asking = arguments.asking()
    patterns = context.history.tool_patterns(asking, arguments.pattern_type, arguments.tool_name)
    return page_of(context, asking, patterns, arguments.limit)


class SessionsArguments(Paged, kw_only=True):
    limit: Limit = 10
    include_summary: bool = True


def list_recent_sessions(context: Context, arguments: SessionsArguments) -> Results[Session]:
    asking = arguments.asking()
    return page_of(context, asking, context.history.recent_sessions(asking, arguments.include_summary), arguments.limit)


class SummaryArguments(CodingArguments, kw_only=True):
    session_id: Annotated[Text, about("An id, a unique prefix, or latest")]
    max_messages: Annotated[Limit, about("In each list")] = 10
    focus: Focus = "all"


def extract_compact_summary(context: Context, arguments: SummaryArguments) -> Results[Summary]:
    asking, history = Asking(arguments.filters()), context.history
    if arguments.session_id.strip().lower() == "latest":
        rows = [] if (latest := history.latest(asking)) is None else [latest]
        if not rows and not asking.notes:
            asking.notes.append("There is no such coding session.")
    else:
        rows = [context.resolve(arguments.session_id)]
        if not history.is_allowed(asking, rows[0]):
            raise VaultError(
                f"session_id: expected a session within the project and timeframe, got {quoted(arguments.session_id)}"
            )
    summaries = [history.summary(asking, row, arguments.max_messages, arguments.focus) for row in rows]
    if any(summary.omitted for summary in summaries):
        asking.notes.append("omitted counts what the lists leave out. A higher max_messages shows it.")
    return page_of(context, asking, summaries, 1)


class PlanArguments(QueryArguments, kw_only=True):
    limit: Limit = 10


def search_plans(context: Context, arguments: PlanArguments) -> Results[Plan]:
    asking = arguments.asking()
    return page_of(context, asking, context.history.plans(asking, arguments.query), arguments.limit)
