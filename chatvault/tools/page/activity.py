"""`count_activity`."""

from typing import Annotated

from msgspec import Meta

from chatvault.errors import VaultError
from chatvault.tools.context import Context
from chatvault.tools.periods import Filtered
from chatvault.tools.replies import Record

_LISTED_NAMES = 500
_Time = Annotated[int, Meta(ge=-(1 << 50), le=1 << 50)]


class ActivityArguments(Filtered, kw_only=True):
    # The viewer's own midnights, so that days are theirs and the server needs no time zones.
    edges: Annotated[list[_Time], Meta(max_length=372)] = []


class ActivityReply(Record, kw_only=True):
    periods: list[int]
    projects: list[tuple[str, int]]
    platforms: list[tuple[str, int]]
    notes: list[str]


def count_activity(context: Context, arguments: ActivityArguments) -> ActivityReply:
    if arguments.edges != sorted(arguments.edges):
        raise VaultError("edges: expected times in ascending order")
    found = context.view.activity(arguments.filters(), arguments.edges)
    notes = [*found.notes, *context.notes]
    for what, counts in (("projects", found.projects), ("assistants", found.platforms)):
        if len(counts) > _LISTED_NAMES:
            notes.append(f"Of {len(counts):,} {what}, the {_LISTED_NAMES} busiest are listed.")
    return ActivityReply(
        periods=found.periods,
        projects=found.projects.most_common(_LISTED_NAMES),
        platforms=found.platforms.most_common(_LISTED_NAMES),
        notes=notes,
    )
