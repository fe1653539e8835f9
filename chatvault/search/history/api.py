"""The narrow questions that the coding-history tools ask. `History` answers them from one snapshot.

Most return an iterator that does its work as it is read, and adds to `notes` while doing so.
"""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Protocol

from msgspec.structs import replace

from chatvault.common.shell import parts_of
from chatvault.common.touched_files import Operation
from chatvault.index.arrays import Array
from chatvault.index.snapshot import Snapshot
from chatvault.search.filters import allowed_rows
from chatvault.search.history.answers import FileTouch, Origin, Pattern, Plan, Session, SimilarQuery, Solution, Summary
from chatvault.search.history.errors import ErrorSearch, describe_occurrence
from chatvault.search.history.files import describe_touch, find_touches, one_of_each_session, with_overwrites
from chatvault.search.history.handoff import Handoff, gather
from chatvault.search.history.origin_evidence import OriginQuestion
from chatvault.search.history.origins import find_origins
from chatvault.search.history.plans import find_plans
from chatvault.search.history.prompts import similar_prompts
from chatvault.search.history.sessions import Sessions
from chatvault.search.history.summaries import Focus, describe_session, newest_sessions, summarise
from chatvault.search.history.tool_patterns import PatternType, count_patterns
from chatvault.search.request import Filters


class HistoryRequest:
    """Which conversations a question is about, where its answers start, and what there is to say besides."""

    def __init__(self, filters: Filters, offset: int = 0) -> None:
        self.filters, self.offset = filters, offset
        self.notes: list[str] = []
        self.excludes_projects = False


class Questions(Protocol):
    def file_touches(
        self, asking: HistoryRequest, path: str, operations: Collection[Operation], size: int | None, by_session: bool
    ) -> Iterator[FileTouch]: ...

    def origins(self, asking: HistoryRequest, question: OriginQuestion) -> Iterator[Origin]: ...

    def error_solutions(self, asking: HistoryRequest, text: str) -> Iterator[Solution]: ...

    def similar_prompts(self, asking: HistoryRequest, query: str) -> Iterator[SimilarQuery]: ...

    def tool_patterns(self, asking: HistoryRequest, kind: PatternType, tool_name: str | None) -> Iterator[Pattern]: ...

    def plans(self, asking: HistoryRequest, query: str) -> Iterator[Plan]: ...

    def recent_sessions(self, asking: HistoryRequest, with_summary: bool) -> Iterator[Session]: ...

    def latest(self, asking: HistoryRequest) -> int | None: ...

    def summary(self, asking: HistoryRequest, row: int, most: int, focus: Focus) -> Summary: ...

    def handoff(self, asking: HistoryRequest, row: int) -> Handoff: ...

    def is_allowed(self, asking: HistoryRequest, row: int) -> bool: ...


class History:
    def __init__(self, snapshot: Snapshot) -> None:
        self._sessions = Sessions(snapshot)

    def file_touches(
        self, asking: HistoryRequest, path: str, operations: Collection[Operation], size: int | None, by_session: bool
    ) -> Iterator[FileTouch]:
        sessions, allowed, count = self._sessions, self._allowed(asking), 0
        touches = with_overwrites(sessions, path, operations, allowed)
        chosen = one_of_each_session(sessions, touches) if by_session else ((*own, None) for own in touches)
        for count, (spot, touch, calls) in enumerate(chosen, 1):
            if count > asking.offset:
                yield replace(describe_touch(sessions, spot, touch, size), calls=calls)
        if not count and len(parts := parts_of(path)) > 1:
            for _, (other, _) in islice(find_touches(sessions, parts[-1], operations, allowed), 1):
                asking.notes.append(f"No path ends like this, but {other} has the same name. Try fewer path parts.")

    def origins(self, asking: HistoryRequest, question: OriginQuestion) -> Iterator[Origin]:
        return find_origins(self._sessions, question)

    def error_solutions(self, asking: HistoryRequest, text: str) -> Iterator[Solution]:
        search = ErrorSearch(self._sessions, text, self._allowed(asking), asking.notes)
        for found in islice(search.occurrences(), asking.offset, None):
            yield describe_occurrence(self._sessions, found)

    def similar_prompts(self, asking: HistoryRequest, query: str) -> Iterator[SimilarQuery]:
        return similar_prompts(self._sessions, query, self._allowed(asking), asking.offset, asking.notes)

    def tool_patterns(self, asking: HistoryRequest, kind: PatternType, tool_name: str | None) -> Iterator[Pattern]:
        patterns = count_patterns(self._sessions, kind, tool_name, self._allowed(asking), asking.notes)
        return islice(patterns, asking.offset, None)

    def plans(self, asking: HistoryRequest, query: str, owners: Array | None = None) -> Iterator[Plan]:
        plans = find_plans(self._sessions, query, asking.filters, asking.notes, owners, asking.excludes_projects)
        return islice(plans, asking.offset, None)

    def recent_sessions(self, asking: HistoryRequest, with_summary: bool) -> Iterator[Session]:
        return (describe_session(self._sessions, row, with_summary) for row in self._newest(asking)[asking.offset :])

    def latest(self, asking: HistoryRequest) -> int | None:
        return next(iter(self._newest(asking)), None)

    def _newest(self, asking: HistoryRequest) -> list[int]:
        return newest_sessions(self._sessions, self._allowed(asking))

    def handoff(self, asking: HistoryRequest, row: int) -> Handoff:
        return gather(self._sessions, row)

    def summary(self, asking: HistoryRequest, row: int, most: int, focus: Focus) -> Summary:
        return summarise(self._sessions, row, most, focus)

    def is_allowed(self, asking: HistoryRequest, row: int) -> bool:
        return bool(self._allowed(asking)[row])

    def _allowed(self, asking: HistoryRequest) -> Array:
        allowed, notes = allowed_rows(self._sessions.table, asking.filters)
        asking.notes += notes
        return allowed
