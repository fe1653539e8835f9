"""Plans in files and in transcripts, with the sessions that wrote them and that carried them out."""

import os
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from chatvault.common.text import encodable, shortened
from chatvault.common.touched_files import CHANGES, Operation
from chatvault.index.arrays import Array, join
from chatvault.index.entries import Column, Entry
from chatvault.model import Kind
from chatvault.search.filters import allowed_rows
from chatvault.search.history.answers import Plan
from chatvault.search.history.files import find_touches
from chatvault.search.history.plan_links import (
    carried_out_at,
    key_of,
    link_to,
    plan_at,
    plan_calls,
    plan_requests,
    presented_at,
)
from chatvault.search.history.relevance import excerpt, rank
from chatvault.search.history.sessions import Sessions, beginning
from chatvault.search.request import Filters
from chatvault.sources.kit.plans import plan_title
from chatvault.sources.registry import ARCHIVE
from chatvault.store.archive.source import original_path

_TEXT_CHARS = 400
_READ_CHARS = 100_000
_KEY_CHARS = 2000
_OTHER_PROJECT_NOTE = (
    "A plan belongs to the project of its session. Matching plans with no session in it were left out."
)
_EXCLUDED_NOTE = "Projects are excluded, so a plan file is shown only with the session that it belongs to."


def find_plans(
    sessions: Sessions, query: str, filters: Filters, notes: list[str], owners: Array | None, excludes_projects: bool
) -> Iterator[Plan]:
    """`owners` has each row's. A colleague's file of the same name is another file.

    If any project is excluded, a file whose session is not known may be one of its plans.
    """
    table, timeline = sessions.table, sessions.timeline
    in_project, unmatched = allowed_rows(table, replace(filters, since=None, until=None))
    notes += unmatched
    allowed, times = table.documents | in_project, table[Column.UPDATED_AT]
    if filters.since is not None:
        allowed &= times >= filters.since
    if filters.until is not None:
        allowed &= times <= filters.until
    every = join([timeline.starts[:-1][table.documents], plan_calls(sessions), plan_requests(sessions)], np.int64)
    if not len(every):
        notes.append("There are no plans. search_conversations finds those that were only written as a reply.")
    if excludes_projects and table.documents.any():
        notes.append(_EXCLUDED_NOTE)  # whatever the query, or it would tell what such a plan says
    spots, scores, words = rank(timeline, query, allowed, np.sort(every), notes)
    documents = table.documents.take(timeline.rows.take(spots))
    files = {key_of(_text(sessions, spot, _KEY_CHARS)): spot for spot in spots[documents].tolist()}
    shown: set[object] = set()
    for place in np.lexsort([*timeline.recency(spots), -scores]).tolist():
        spot = spots.item(place)
        if not (text := _text(sessions, spot, _READ_CHARS)):
            continue
        if documents[place]:
            authors = in_project if owners is None else in_project & (owners == owners[timeline.row(spot)])
            path = plan_path(table.entry(timeline.row(spot)))
            author = author_of(sessions, path, authors)
            if author is None and (excludes_projects or replace(filters, since=None, until=None) != Filters()):
                notes += [] if excludes_projects or _OTHER_PROJECT_NOTE in notes else [_OTHER_PROJECT_NOTE]
                continue
        else:
            path, is_call = None, timeline.kinds[spot] == Kind.TOOL_CALL
            author = spot if is_call else presented_at(sessions, spot)
            # A plan is shown once: as its file, if it has one, and however often a session revised it.
            keys = {key_of(text), (timeline.row(spot if author is None else author), plan_title(text))}
            is_shown = key_of(text) in files or not shown.isdisjoint(keys)
            shown |= keys
            if is_shown:
                continue
        plan = Plan(
            **sessions.placement(spot),
            path=path,
            text=shortened(excerpt(text, words, _TEXT_CHARS), _TEXT_CHARS),
            score=float(f"{scores[place]:.4g}"),
            session=link_to(sessions, author),
            carried_out_in=link_to(sessions, carried_out_at(sessions, text)),
        )
        plan.title = plan.title if path else plan_title(text)
        plan.project = plan.project if author is None else sessions.conversation_at(author).project
        yield plan


def _text(sessions: Sessions, spot: int, size: int) -> str:
    if sessions.table.documents[sessions.timeline.row(spot)]:
        return beginning(sessions.timeline.message(spot), size).strip()
    return plan_at(sessions, spot, size)


def plan_path(entry: Entry) -> str:
    path = os.fsdecode(entry.path)
    return encodable(original_path(path) if entry.source == ARCHIVE else path)


def author_of(sessions: Sessions, path: str, allowed: Array) -> int | None:
    """The call that last wrote a plan, or else presented it, or else read it."""
    # The folder too, so that a plan called notes.md is not linked to every project's.
    name = "/".join((os.path.basename(os.path.dirname(path)), os.path.basename(path)))
    latest: dict[Operation, int] = {}
    for spot, (_, operation) in find_touches(sessions, name, set(Operation), allowed):
        if operation in CHANGES:
            return spot
        latest.setdefault(operation, spot)
    return latest.get(Operation.MENTION, latest.get(Operation.READ))
