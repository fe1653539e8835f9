"""`read_messages` and `read_message`. However large a message is, only a bounded part of it is read."""

from itertools import islice
from typing import Annotated

from msgspec import Meta

from chatvault.calls.touches import touches_of
from chatvault.errors import VaultError
from chatvault.history.sessions import beginning
from chatvault.model import Action, Kind, Outcome
from chatvault.search.screen import StoredMessage
from chatvault.sources.text import opening
from chatvault.times import to_iso
from chatvault.tools.arguments import Arguments, Index, Text
from chatvault.tools.context import Context
from chatvault.tools.excerpts import tool_name, whole_characters
from chatvault.tools.reading import ListedImage
from chatvault.tools.replies import Record

PART_BYTES = 32_000
_RANGE_BYTES = 250_000  # of text in one range; later messages come folded
_LEAD_BYTES = 1000  # shown before a hit, at most
_LABEL_CHARACTERS = 160


class RangeArguments(Arguments, kw_only=True):
    id: Text
    offset: Index = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 60


class MessageArguments(Arguments, kw_only=True):
    id: Text
    index: Index
    start: Index = 0
    hit: Index | None = None  # in place of `start`: a byte that the part must show


class Part(Record, kw_only=True):
    """Offsets count bytes."""

    text: str
    start: int
    end: int
    earlier: int | None = None  # where the part before this one starts
    last: int | None = None  # where the last part starts, unless this is it
    edit: tuple[str, str] | None = None  # the old and the new text


class PageMessage(Record, kw_only=True):
    index: int
    role: str
    kind: str
    size: int
    time: str | None = None
    tool: str | None = None
    action: Action | None = None
    path: str | None = None
    outcome: Outcome | None = None
    call_index: int | None = None
    images: list[ListedImage] = []
    label: str = ""  # one line, for when it is folded
    part: Part | None = None


class Messages(Record, kw_only=True):
    messages: list[PageMessage]
    message_count: int


def read_messages(context: Context, arguments: RangeArguments) -> Messages:
    row, room, shown = context.resolve(arguments.id), _RANGE_BYTES, []
    for stored in islice(context.view.messages(row, arguments.offset), arguments.limit):
        is_open = room > 0 and stored.message.kind in (Kind.PROMPT, Kind.REPLY)
        shown.append(message := _shown(stored, _part(stored, 0) if is_open else None))
        room -= len(message.part.text) if message.part else 0
    return Messages(messages=shown, message_count=context.view.message_count(row))


def read_message(context: Context, arguments: MessageArguments) -> Messages:
    row = context.resolve(arguments.id)
    count, stored = context.view.message_count(row), next(context.view.messages(row, arguments.index), None)
    if stored is None:
        raise VaultError(f"There is no message {arguments.index}: the conversation has {count}, counted from 0.")
    start = min(arguments.start, stored.size) if arguments.hit is None else _start_before(stored, arguments.hit)
    return Messages(messages=[_shown(stored, _part(stored, start))], message_count=count)


def _start_before(stored: StoredMessage, hit: int) -> int:
    if stored.size <= PART_BYTES or hit + _LEAD_BYTES <= PART_BYTES:
        return 0
    end = min(hit, stored.size)
    return end - _LEAD_BYTES + stored.read(end - _LEAD_BYTES, end).find(b"\n") + 1


def _part(stored: StoredMessage, start: int) -> Part:
    text, used = whole_characters(stored.read(start, start + PART_BYTES + 4), PART_BYTES)
    part, message = Part(text=text, start=start, end=start + used), stored.message
    if start:
        part.earlier = max(0, start - PART_BYTES)
    if part.end < stored.size:
        part.last = stored.size - PART_BYTES
    if used == stored.size:
        if message.formatted_text and len(message.formatted_text) <= 2 * PART_BYTES:
            part.text = message.formatted_text
        elif message.call and message.call.replacement:
            old_start, old_end, new_start, new_end = message.call.replacement
            part.edit = text[old_start:old_end], text[new_start:new_end]
    if message.call and not start:
        part.text = part.text.removeprefix(f"{message.call.name}\n")
    return part


def _shown(stored: StoredMessage, part: Part | None) -> PageMessage:
    message, call, result = stored.message, stored.message.call, stored.message.result
    return PageMessage(
        index=stored.index,
        role=message.role,
        kind=message.kind.name.lower(),
        size=stored.size,
        time=to_iso(message.time) if message.time else None,
        tool=tool_name(message),
        action=call.action if call else None,
        path=call.paths[0] if call and call.paths else None,
        outcome=result.outcome if result else None,
        call_index=result.call_index if result else None,
        images=[ListedImage(mime=image.mime, size=image.size) for image in message.images],
        label=opening(_gist(stored), _LABEL_CHARACTERS),
        part=part,
    )


def _gist(stored: StoredMessage) -> str:
    call = stored.message.call
    if call and call.command:
        return call.command
    text = beginning(stored, _LABEL_CHARACTERS).removeprefix(call.name if call else "")
    if call and call.action in (Action.READ, Action.EDIT, Action.CREATE):
        return " ".join(call.paths or [path for path, _ in touches_of(call, text)]) or text
    return text
