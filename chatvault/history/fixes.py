"""Whether a call that failed later passed, and what was done in between."""

from collections.abc import Callable

from chatvault.calls.paths import joined, parts_of
from chatvault.calls.shell import essence
from chatvault.history.answers import Step
from chatvault.history.error_text import shows_failure
from chatvault.history.sessions import Sessions
from chatvault.history.uses import FAILED, OK
from chatvault.model import Action, Kind, ToolCall
from chatvault.search.view import StoredMessage

_MAX_RERUNS = 50
_MAX_RETRIES = 10
_END_BYTES = 6000
_STEP_CHARS = 160


def ends_of(stored: StoredMessage, size: int = _END_BYTES) -> str:
    """A whole output, or both ends of a long one: that is where programs say how they did."""
    if stored.size <= 2 * size:
        return stored.read().decode()
    return (stored.read(0, size) + b"\n" + stored.read(stored.size - size)).decode(errors="ignore")


def find_pass(sessions: Sessions, use: int, recurs: Callable[[str], bool]) -> int | None:
    """The later use in which the same call passed. `recurs` says whether an output still holds the error."""
    uses, call = sessions.uses, sessions.call(use)
    if not call.command:
        return _retry(sessions, use, call)
    later = use
    for _ in range(_MAX_RERUNS):
        if (later := int(uses.next_pass[later])) < 0:
            break
        spot, again = uses.spots.item(later), sessions.call(later).command or ""
        if not _same_command(call.command, again, sessions.conversation_at(spot).cwd):
            continue
        output = ends_of(sessions.timeline.message(uses.results.item(later)))
        if "in background" in output[:100] or "in the background" in output[:100]:
            continue
        # A pipe hides the exit status, and none is recorded for a command that the person ran.
        has_status = uses.outcomes[use] == FAILED and "|" not in again and sessions.timeline.kinds[spot] != Kind.PROMPT
        if has_status or not (shows_failure(output) or recurs(output)):
            return later
    return None


def steps_between(sessions: Sessions, start: int, end: int, most: int) -> tuple[list[Step], int]:
    """The edits and commands between two spots, and how many were left out. The last changes are kept first."""
    uses = sessions.uses
    within = uses.within(start + 1, end)
    acts = uses.doing(Action.EDIT, Action.CREATE, Action.RUN, among=within)
    acting = acts.nonzero()[0] + within.start
    if len(acting) > most:
        changing = set(sessions.changing[slice(*sessions.changing.searchsorted([start, end]))].tolist())
        ranked = sorted(
            acting[::-1].tolist(), key=lambda use: (uses.outcomes[use] != OK, uses.spots[use] not in changing)
        )
        shown = sorted(ranked[:most])
    else:
        shown = acting.tolist()
    return [sessions.step(use, _STEP_CHARS) for use in shown], len(acting) - len(shown)


def _retry(sessions: Sessions, use: int, call: ToolCall) -> int | None:
    """A tool without a command has passed when it soon succeeds on the same file."""
    uses = sessions.uses
    for later in range(use + 1, min(use + 1 + _MAX_RETRIES, len(uses.spots))) if call.paths else ():
        same_tool = uses.rows[later] == uses.rows[use] and uses.tools[later] == uses.tools[use]
        if same_tool and uses.outcomes[later] == OK and sessions.call(later).paths == call.paths:
            return later
    return None


def _same_command(first: str, second: str, cwd: str | None) -> bool:
    (folder, command), (other_folder, other) = essence(first), essence(second)
    # A shell stays where it was sent, so a command without `cd` may be in either folder.
    elsewhere = folder and other_folder and parts_of(joined(cwd, folder)) != parts_of(joined(cwd, other_folder))
    return command == other and not elsewhere
