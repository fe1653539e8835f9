"""Who touched a file."""

from collections.abc import Collection, Iterator
from itertools import groupby

import numpy as np

from chatvault.common.shell import is_absolute, joined, parts_of, relative
from chatvault.common.touched_files import CHANGES, Operation, Touch, holds_patch, touches_of
from chatvault.errors import InvalidArgument, quoted
from chatvault.index import labels
from chatvault.index.arrays import Array, distinct
from chatvault.model import Outcome
from chatvault.search.history.answers import FileTouch
from chatvault.search.history.folders import possible_folders
from chatvault.search.history.sessions import BRIEF, Sessions


def touches_at(sessions: Sessions, spot: int) -> tuple[Touch, ...]:
    stored = sessions.timeline.message(spot)
    call = stored.message.call
    return touches_of(call, stored.read().decode() if holds_patch(call) else "") if call else ()


def find_touches(
    sessions: Sessions, path: str, operations: Collection[Operation], allowed: Array
) -> Iterator[tuple[int, Touch]]:
    """The calls that touched a file, the latest first."""
    wanted, timeline = parts_of(path.strip().lower().removeprefix("~/")), sessions.timeline
    if not wanted:
        raise InvalidArgument(f"filepath: expected a file's name or path, got {quoted(path)}")
    prefix = labels.name_prefix(wanted[-1])
    folders = [labels.folder_hash(wanted[-2]), labels.NO_FOLDER] if len(wanted) > 1 else []
    letters = [operation[0].encode() for operation in operations]

    def may_fit(keys: Array) -> Array:
        ends = [key.removeprefix(prefix) for key in keys.tolist()]
        return np.array([end[-1:] in letters and (not folders or end[:-1] in folders) for end in ends])

    spots, fits = timeline.labelled(prefix, may_fit, keep=False)
    spots = distinct(spots[(fits > 0) & allowed.take(timeline.rows.take(spots))])
    spots = spots[timeline.is_original(spots)]
    for spot in spots.take(np.lexsort([-spots, *timeline.recency(spots)])).tolist():
        touches = [
            (written, operation)
            for written, operation in touches_at(sessions, spot)
            if operation in operations and _ends_with(sessions, spot, written, wanted)
        ]
        if touches:
            yield spot, max(touches, key=lambda touch: (touch[1] in CHANGES, touch[1] is Operation.READ))


def bearing_on(operations: Collection[Operation]) -> Collection[Operation]:
    """These, and all that tell a new file from one that is written over."""
    is_writing = Operation.CREATE in operations or Operation.EDIT in operations
    return {*operations, *CHANGES, Operation.READ} if is_writing else operations


def with_overwrites(
    sessions: Sessions, path: str, operations: Collection[Operation], allowed: Array
) -> Iterator[tuple[int, Touch]]:
    """Like `find_touches`, but to write a file that the session had already read or written is to edit it."""
    touches, uses = find_touches(sessions, path, bearing_on(operations), allowed), sessions.uses
    for row, grouped in groupby(touches, lambda found: sessions.timeline.row(found[0])):
        own, exists, cwd = [], dict[str, bool](), sessions.conversation(row).cwd
        for spot, (written, operation) in reversed(list(grouped)):
            name = relative(written, cwd)
            operation = Operation.EDIT if operation is Operation.CREATE and exists.get(name) else operation
            if operation is not Operation.MENTION and uses.outcome(uses.at.item(spot)) is Outcome.OK:
                exists[name] = operation is not Operation.DELETE
            own += [(spot, (written, operation))] if operation in operations else []
        yield from reversed(own)


def one_of_each_session(sessions: Sessions, touches: Iterator[tuple[int, Touch]]) -> Iterator[tuple[int, Touch, int]]:
    """Of the touches that `find_touches` gives, each conversation's longest that succeeded, and how many it has."""

    def merit(found: tuple[int, Touch]) -> tuple[bool, int]:
        spot = found[0]
        return sessions.uses.outcome(sessions.uses.at.item(spot)) is Outcome.OK, sessions.timeline.message(spot).size

    for _, grouped in groupby(touches, lambda found: sessions.timeline.row(found[0])):
        own = list(grouped)
        yield *max(own, key=merit), len(own)


def describe_touch(sessions: Sessions, spot: int, touch: Touch, size: int | None) -> FileTouch:
    use = sessions.uses.at.item(spot)
    step, (path, operation) = sessions.step(use, size), touch
    result = sessions.uses.results.item(use)
    shows_output = result >= 0 and (step.outcome is not Outcome.OK or size != BRIEF)
    return FileTouch(
        **sessions.placement(spot),
        path=path,
        operation=operation,
        tool=step.tool,
        command=step.command,
        old=step.old,
        new=step.new,
        text=step.text if operation is not Operation.READ else None,
        outcome=step.outcome,
        output=sessions.quote(result, size) if shows_output else None,
        request=sessions.request(spot, size),
        answer=sessions.answer(spot, size) if operation in CHANGES or size != BRIEF else None,
    )


def _ends_with(sessions: Sessions, spot: int, written: str, wanted: list[str]) -> bool:
    parts = parts_of(written.lower())
    if len(parts) >= len(wanted) or is_absolute(written):
        return _fits(parts, wanted)
    folders, use = [sessions.conversation_at(spot).cwd], sessions.uses.at.item(spot)
    if parts == wanted[-len(parts) :] and sessions.call(use).command:
        folders = ["/".join(folder) for folder in possible_folders(sessions, use)]
    return any(_fits(parts_of(joined(folder, written).lower()), wanted) for folder in folders)


def _fits(parts: list[str], wanted: list[str]) -> bool:
    if parts[:1] == ["~"] and len(parts) <= len(wanted):
        # Whose home it was is not recorded.
        return len(parts) > 1 and wanted[1 - len(parts) :] == parts[1:]
    return parts[-len(wanted) :] == wanted
