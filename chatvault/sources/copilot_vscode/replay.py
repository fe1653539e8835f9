"""A `.jsonl` session is a log of edits to one object."""

from typing import Any, BinaryIO

from chatvault.errors import Unreadable
from chatvault.sources.fields import Fields, list_of
from chatvault.sources.json_lines import records_in
from chatvault.sources.transcripts import Transcript

_WHOLE, _SET, _EXTEND, _DELETE = range(4)


def replay(file: BinaryIO, transcript: Transcript) -> Fields:
    session: Fields = {}
    for edit in records_in(file, transcript):
        kind = edit.get("kind")
        if kind == _WHOLE and isinstance(edit.get("v"), dict):
            session = edit["v"]
        elif kind not in (_SET, _EXTEND, _DELETE) or not (keys := list_of(edit.get("k"))):
            transcript.report("the line is no edit of a known kind")
        # An unsent draft is not part of the conversation.
        elif keys[0] != "inputState":
            try:
                _apply(session, keys, edit)
            except (LookupError, TypeError, AttributeError):
                transcript.report("the line edits something that the session does not have")
    if not session and transcript.state.newlines:
        raise Unreadable("no line holds a chat session")
    return session


def _apply(session: Fields, keys: list[Any], edit: Fields) -> None:
    *parents, last = keys
    holder: Any = session
    for key in parents:
        holder = holder.setdefault(key, {}) if isinstance(holder, dict) and isinstance(key, str) else holder[key]
    if isinstance(holder, dict) != isinstance(last, str):
        raise TypeError(last)
    if edit["kind"] == _EXTEND:
        items = list_of(holder.get(last) if isinstance(holder, dict) else holder[last])
        if edit.get("i") is not None:
            del items[edit["i"] :]
        items += list_of(edit.get("v"))
        holder[last] = items
    elif isinstance(holder, list) and last == len(holder):
        holder.append(edit.get("v"))
    else:
        holder[last] = edit.get("v") if edit["kind"] == _SET else None
