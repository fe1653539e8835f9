"""Reads a chat of the editor: a head row, and a row for each bubble."""

from chatvault.model import Outcome
from chatvault.sources.cursor.storage import HEAD
from chatvault.sources.fields import Fields, fields_of, list_of, name_of, text_of, unpacked
from chatvault.sources.json_files import object_in
from chatvault.sources.labels import label_of
from chatvault.sources.retelling import Told
from chatvault.sources.stores import Record
from chatvault.sources.timestamps import time_or_zero
from chatvault.sources.transcripts import Transcript

_USER, _ASSISTANT = "1", "2"


def add_bubbles(transcript: Transcript, rows: list[Record], told: Told | None) -> None:
    head: Fields = {}
    bubbles: dict[str, Fields] = {}
    for row in rows:
        fields = object_in(row.data, f"the row {row.name}", transcript.report)
        if row.kind == HEAD:
            head = head or fields
        else:
            bubbles.setdefault(row.name, fields)
    _describe(transcript, head)
    for bubble in _in_order(head, bubbles):
        transcript.begin(bubble.get("createdAt") or fields_of(bubble.get("timingInfo")).get("clientRpcSendTime"))
        said = _add_bubble(transcript, bubble)
        if told:
            told.add(said)


def _describe(transcript: Transcript, head: Fields) -> None:
    session = transcript.session
    session.title = text_of(head.get("name"))
    session.cwd = name_of(fields_of(fields_of(head.get("workspaceIdentifier")).get("uri")).get("fsPath"))
    session.model = _model_in(head.get("modelConfig"))
    session.parent = name_of(fields_of(head.get("subagentInfo")).get("parentComposerId")) or session.parent
    transcript.note_time(head.get("createdAt"))
    transcript.note_time(head.get("lastUpdatedAt"))


def _in_order(head: Fields, bubbles: dict[str, Fields]) -> list[Fields]:
    """In the order of the headers. A bubble that none names is placed by its time, or else last."""
    key_of = {name_of(bubble.get("bubbleId")): key for key, bubble in bubbles.items() if "bubbleId" in bubble}
    ordered, placed = [], set()
    for header in map(fields_of, list_of(head.get("conversation")) + list_of(head.get("fullConversationHeadersOnly"))):
        named = name_of(header.get("bubbleId"))
        key = named if named in bubbles else key_of.get(named)
        if key is None:
            ordered.append(header)  # an old head holds the bubbles themselves
        elif key not in placed:
            ordered.append(header | bubbles[key])
            placed.add(key)
    timed, latest = [], 0
    for bubble in ordered:
        latest = max(latest, _time_of(bubble))
        timed.append((float(latest), bubble))
    timed += [(_time_of(bubble) or float("inf"), bubble) for key, bubble in bubbles.items() if key not in placed]
    return [bubble for _, bubble in sorted(timed, key=lambda pair: pair[0])]


def _time_of(bubble: Fields) -> int:
    return time_or_zero(bubble.get("createdAt"))


def _add_bubble(transcript: Transcript, bubble: Fields) -> list[object]:
    """Returns what it said."""
    transcript.session.model = _model_in(bubble.get("modelInfo")) or transcript.session.model
    text, thinking = text_of(bubble.get("text")), bubble.get("thinking")
    thought = text_of(thinking.get("text") if isinstance(thinking, dict) else thinking)
    transcript.thinking(thought)
    voices = {_USER: transcript.prompt, _ASSISTANT: transcript.reply}
    say = voices.get(label_of(transcript, "type", bubble.get("type"), voices), transcript.context)
    say(text)
    tool = fields_of(bubble.get("toolFormerData"))
    if not tool.keys() & {"name", "params", "rawArgs", "result"}:
        for block in map(fields_of, list_of(bubble.get("codeBlocks"))):
            if (code := text_of(block.get("content"))).strip() not in text:
                say(code)
        arguments = None
    else:
        arguments = _add_tool(transcript, tool)
    transcript.context(text_of(fields_of(bubble.get("errorDetails")).get("message")))
    return [text, thought, arguments]


def _add_tool(transcript: Transcript, tool: Fields) -> object:
    raw, parsed = unpacked(tool.get("rawArgs")), unpacked(tool.get("params"))
    arguments = raw or parsed
    if isinstance(raw, dict) and isinstance(parsed, dict):
        # They mostly hold the same values under other names.
        arguments = raw | {key: value for key, value in parsed.items() if key not in raw and value not in raw.values()}
    elif raw and parsed and raw != parsed:
        arguments = parsed | {"rawArgs": raw} if isinstance(parsed, dict) else [raw, parsed]
    transcript.call("", name_of(tool.get("name")) or "unknown", arguments)
    result, error = unpacked(tool.get("result")), unpacked(tool.get("error"))
    outcome = _outcome_of(tool, fields_of(result))
    if result is not None or error or outcome is not Outcome.OK:
        transcript.result("", text_of([result, error]), outcome)
    return arguments


def _outcome_of(tool: Fields, result: Fields) -> Outcome:
    if "rejected" in (tool.get("userDecision"), tool.get("status")) or result.get("rejected") is True:
        return Outcome.REFUSED
    if tool.get("status") == "cancelled":
        return Outcome.REFUSED
    exit_code = result.get("exitCodeV2", result.get("exitCode"))
    failed = tool.get("status") in ("error", "failed") or tool.get("error") or exit_code not in (None, 0, "0")
    return Outcome.FAILED if failed else Outcome.OK


def _model_in(holder: object) -> str:
    name = name_of(fields_of(holder).get("modelName"))
    return "" if name == "default" else name
