"""What every format is read into: a tree of turns, of which one branch is the conversation."""

from collections.abc import Iterable
from itertools import pairwise

from msgspec import Struct

from chatvault.errors import Unreadable
from chatvault.imports.values import Json
from chatvault.sources.corpus.roles import ABANDONED, ASSISTANT, USER
from chatvault.sources.text import TITLE_CHARS, opening
from chatvault.store.importing import Arrival
from chatvault.times import to_iso


class Part(Struct):
    """Becomes one message."""

    role: str
    text: str
    images: list[Json] = []


class Turn(Struct):
    id: str
    parent: str
    time: int | None
    parts: list[Part]
    model: str = ""


class Chat(Struct, kw_only=True):
    id: str
    title: str
    turns: list[Turn]
    created_at: int | None = None
    updated_at: int | None = None
    leaf: str = ""  # the current branch ends here; by default, at the latest turn that nothing follows
    is_log: bool = False

    def arrival(self, platform: str) -> Arrival:
        if not self.id:
            raise Unreadable("it has no id")
        current, abandoned = _branches(self.turns, self.leaf)
        messages = [*_messages(current, ""), *_messages(abandoned, ABANDONED)]
        if not messages:
            raise Unreadable("it has no messages")
        times = [time for time in (self.created_at, self.updated_at, *(turn.time for turn in self.turns)) if time]
        prompts = (message["text"] for message in messages if message["role"] == USER and message["text"])
        fields: Json = {
            "id": f"{platform}:{self.id}",
            "platform": platform,
            "title": self.title.strip() or opening(next(prompts, ""), TITLE_CHARS),
        }
        if times:
            fields["createdAt"] = to_iso(self.created_at or min(times))
        return Arrival(platform, fields | {"messages": messages}, max(times, default=None), self.is_log)


def chained(turns: list[Turn]) -> list[Turn]:
    """Link turns that have only their order."""
    for before, turn in pairwise(turns):
        turn.parent = before.id
    return turns


def _branches(turns: list[Turn], leaf: str) -> tuple[list[Turn], list[Turn]]:
    """The current branch, and all other turns with each branch in one run."""
    places = {turn.id: place for place, turn in enumerate(turns)}
    parents = [places.get(turn.parent) if turn.parent else None for turn in turns]
    children: dict[int | None, list[int]] = {}
    for place, parent in enumerate(parents):
        children.setdefault(parent, []).append(place)
    ends = [place for place in range(len(turns)) if place not in children] or range(len(turns))
    latest = max(ends, key=lambda place: (turns[place].time or 0, place), default=None)
    step = places.get(leaf, latest) if leaf else latest
    current: dict[int, None] = {}
    while step is not None and step not in current:
        current[step] = None
        # A link to a turn that the export lacks is a gap, not the start.
        link = turns[step].parent
        is_gap = link and link not in places and step > 0 and step - 1 not in children
        step = step - 1 if is_gap and turns[step - 1].parent != link else parents[step]
    visited: dict[int, None] = {}
    pending = [*children.get(None, ()), *range(len(turns))][::-1]  # the latter for turns in a cycle
    while pending:
        if (place := pending.pop()) not in visited:
            visited[place] = None
            pending += reversed(children.get(place, ()))
    return [turns[place] for place in reversed(current)], [turns[place] for place in visited if place not in current]


def _messages(turns: list[Turn], suffix: str) -> Iterable[Json]:
    for turn in turns:
        for part in turn.parts:
            if not part.text.strip() and not part.images:
                continue
            known = {
                "createdAt": turn.time and to_iso(turn.time),
                "model": part.role == ASSISTANT and turn.model,
                "sourceId": turn.id,
                "images": part.images,
            }
            yield {"role": part.role + suffix, "text": part.text} | {name: v for name, v in known.items() if v}
