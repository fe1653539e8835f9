"""Makes one conversation of a session's rows and files."""

from collections.abc import Callable

from chatvault.model import Outcome
from chatvault.sources.fields import Fields, fields_of, list_of, name_of, text_of, unpacked
from chatvault.sources.json_files import object_in
from chatvault.sources.labels import ROLES, label_of
from chatvault.sources.opencode.database import ANCESTOR, EVENT, MESSAGE, PART, SESSION
from chatvault.sources.retelling import Told
from chatvault.sources.stores import Record
from chatvault.sources.timestamps import time_or_zero
from chatvault.sources.transcripts import Picture, Transcript

Turn = tuple[Fields, list[Fields]]  # a message and its parts

_PLACEHOLDER_TITLES = ("New session - 2", "Child session - 2")
_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "agent", "agent-switched", "model-switched")
_PARTS = ("text", "reasoning", "tool", "file", "subtask", "compaction", "retry", "synthetic", "system", *_BOOKKEEPING)
_NOT_TEXT = ("sessionID", "messageID", "time", "metadata", "tail_start_id")
_REFUSALS = ("The user rejected permission", "The user has specified a rule", "The user dismissed this question")


def read_session(transcript: Transcript, records: list[Record]) -> None:
    """Of two records with one id, the first counts."""
    sessions: list[Fields] = []
    messages: dict[str, tuple[int, Fields]] = {}
    parts: dict[str, dict[str, Fields]] = {}
    events: list[Turn] = []
    for record in records:
        if record.kind == ANCESTOR:
            continue
        fields = object_in(record.data, f"the {record.kind} {record.name}", transcript.report)
        if record.kind == SESSION:
            sessions.append(fields)
        elif record.kind == MESSAGE:
            fields.setdefault("time", {"created": record.owner})
            messages.setdefault(record.name, (time_or_zero(record.owner or _created(fields)), fields))
        elif record.kind == PART:
            parts.setdefault(record.owner, {}).setdefault(name_of(fields.get("id")) or record.name, fields)
        elif record.kind == EVENT:
            events.append(_turn_of_event(record.name, fields))
    _describe(transcript, sessions, [record.name for record in records if record.kind == ANCESTOR])
    # Parts whose message is gone come last.
    names = sorted(messages, key=lambda name: (messages[name][0], name)) + sorted(parts.keys() - messages.keys())
    turns = [(messages.get(name, (0, {}))[1], _in_order(parts.get(name, {}))) for name in names]
    for message, its_parts in turns + _untold(events, turns):
        _add_turn(transcript, message, its_parts)


def _describe(transcript: Transcript, sessions: list[Fields], ancestors: list[str]) -> None:
    session = transcript.session
    session.parent = "/".join(reversed(dict.fromkeys(name for name in ancestors if name != session.id)))
    for fields in sessions:
        title = text_of(fields.get("title"))
        session.title = session.title or ("" if title.startswith(_PLACEHOLDER_TITLES) else title)
        session.cwd = session.cwd or name_of(fields.get("directory"))
        transcript.note_time(_created(fields))
        transcript.note_time(fields_of(fields.get("time")).get("updated"))


def _created(fields: Fields) -> object:
    return fields_of(fields.get("time")).get("created")


def _in_order(parts: dict[str, Fields]) -> list[Fields]:
    """opencode's own ids ascend. With others, as a script may write them, the order of the files stands."""
    return [parts[name] for name in (sorted(parts) if all(name.startswith("prt") for name in parts) else parts)]


def _turn_of_event(kind: str, event: Fields) -> Turn:
    """A row of `session_message` holds a message together with its parts."""
    if kind == "assistant":
        parts = [part if isinstance(part, dict) else _text_part(part) for part in list_of(event.get("content"))]
    elif kind == "user":
        parts = [_text_part(event.get("text") or event.get("content"))]
        parts += [fields_of(file) | {"type": "file"} for file in list_of(event.get("files"))]
    elif kind == "shell":
        state = {"status": "completed", "input": {"command": event.get("command")}, "output": event.get("output")}
        parts = [{"type": "tool", "tool": "bash", "state": state}]
    elif kind == "compaction":
        parts = [_text_part(event.get("summary"))]
    else:
        parts = [event | {"type": kind}]
    return event | {"role": kind if kind in ROLES else "system", "summary": kind == "compaction"}, parts


def _text_part(text: object) -> Fields:
    return {"type": "text", "text": text}


def _untold(events: list[Turn], turns: list[Turn]) -> list[Turn]:
    """A release may write a message to both tables."""
    if not (events and turns):
        return events
    told = Told()
    told.add([_gist(part) for _, parts in turns for part in parts])
    last = max(time_or_zero(_created(message)) for message, _ in turns)
    untold = []
    is_ahead = False
    for message, parts in events:
        new = [part for part in parts if not told.holds(_gist(part))]
        is_ahead |= bool(new) and message["role"] == "user" and time_or_zero(_created(message)) > last
        if new or is_ahead:
            untold.append((message, parts if is_ahead else new))
    return untold


def _gist(part: Fields) -> object:
    if part.get("type") == "tool":
        return fields_of(part.get("state")).get("input")
    return part.get("text") or part.get("url") or part.get("uri") or _other_text(part)


def _add_turn(transcript: Transcript, message: Fields, parts: list[Fields]) -> None:
    session, model = transcript.session, fields_of(message.get("model"))
    transcript.begin(_created(message))
    transcript.note_time(fields_of(message.get("time")).get("completed"))
    session.model = name_of(message.get("modelID") or model.get("modelID") or model.get("id")) or session.model
    session.cwd = session.cwd or name_of(fields_of(message.get("path")).get("cwd"))
    voices: dict[str, Callable[[str], None]] = {"user": transcript.prompt, "assistant": transcript.reply}
    role = label_of(transcript, "role", message.get("role"), ROLES)
    say = transcript.summary if message.get("summary") is True else voices.get(role)
    for part in parts:
        kind = label_of(transcript, "type", part.get("type"), _PARTS)
        if kind == "text":
            (say if say and not part.get("synthetic") else transcript.context)(text_of(part.get("text")))
        elif kind == "reasoning":
            transcript.thinking(text_of(part.get("text")))
        elif kind == "tool":
            _add_tool(transcript, part)
        elif kind == "file":
            name = text_of(part.get("filename") or part.get("name"))
            transcript.context(name, _pictures([part]))
        elif kind == "subtask":
            transcript.instruction(text_of([part.get("description"), part.get("prompt")]))
        elif kind not in _BOOKKEEPING:
            transcript.context(_other_text(part))
    if error := message.get("error"):
        fields = fields_of(error)
        transcript.context(
            text_of([fields.get("name"), fields_of(fields.get("data")).get("message")]) or text_of(error)
        )


def _other_text(part: Fields) -> str:
    return text_of({key: value for key, value in part.items() if key not in _NOT_TEXT})


def _add_tool(transcript: Transcript, part: Fields) -> None:
    state, call_id = fields_of(part.get("state")), name_of(part.get("callID") or part.get("id"))
    transcript.call(call_id, name_of(part.get("tool") or part.get("name")) or "unknown", unpacked(state.get("input")))
    metadata = fields_of(state.get("metadata") or state.get("structured"))
    output, error = text_of(state.get("output") or state.get("content")), text_of(state.get("error"))
    if state.get("status") == "error":
        outcome = Outcome.REFUSED if error.removeprefix("Error: ").startswith(_REFUSALS) else Outcome.FAILED
        # What a command printed before it was stopped.
        printed = output or text_of(metadata.get("output"))
        transcript.result(call_id, f"{printed}\n{error}" if printed else error, outcome)
    elif output or state.get("status") == "completed":
        outcome = Outcome.OK if metadata.get("exit") in (None, 0, "0") else Outcome.FAILED
        transcript.result(call_id, output, outcome, _pictures(list_of(state.get("attachments"))))


def _pictures(files: list[object]) -> list[Picture]:
    found = [(name_of(file.get("mime")), name_of(file.get("url") or file.get("uri"))) for file in map(fields_of, files)]
    return [Picture(mime, url if url.startswith("data:") else "") for mime, url in found if mime.startswith("image/")]
