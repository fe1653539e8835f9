"""Reads an agent transcript, in JSON Lines or in the earlier plain text."""

import io
import re
from collections.abc import Iterator
from typing import Any

from chatvault.model import Outcome
from chatvault.sources.cursor.storage import PLAIN
from chatvault.sources.fields import Fields, fields_of, list_of, name_of, text_of, unpacked
from chatvault.sources.json_lines import records_in
from chatvault.sources.labels import ROLES, label_of
from chatvault.sources.loose_json import encoding_of
from chatvault.sources.retelling import Told
from chatvault.sources.stores import Record
from chatvault.sources.text import values_in
from chatvault.sources.transcripts import Transcript

_FILLER = re.compile(r"^\[REDACTED\][ \t]*$\n?", re.MULTILINE)
_ROLE_LINE = re.compile(r"(user|assistant):\s*")
_MARKER = re.compile(r"\[(Thinking|Tool call|Tool result)\] ?(.*)")
_ARGUMENT = re.compile(r"  (\w+): ?(.*)")
_BLOCKS = ("text", "tool_use", "tool_result", "thinking", "reasoning", "image")
_MAX_PATH_CHARS = 1024


def add_log(transcript: Transcript, log: Record, told: Told) -> list[str]:
    """Add what has not been told. Returns the arguments of calls that may be paths."""
    blocks = _plain_blocks(transcript, log.data) if log.kind == PLAIN else _json_blocks(transcript, log.data)
    said, named_paths = [], []
    is_ahead = False  # once a prompt is new, so is all that follows, even if its words were said before
    transcript.begin()
    for block in blocks:
        kind, content = block["type"], block["content"]
        said.append(content)
        if kind == "tool_use":
            named_paths += [value for value in values_in(content) if len(value) < _MAX_PATH_CHARS]
        if not is_ahead and told.holds(content):
            continue
        is_ahead |= kind == "prompt"
        if kind == "tool_use":
            transcript.call(block.get("id", ""), block["name"] or "unknown", content)
        elif kind == "tool_result":
            transcript.result(block.get("id", ""), content, Outcome.FAILED if block.get("failed") else Outcome.OK)
        else:
            say = {"prompt": transcript.prompt, "reply": transcript.reply, "thinking": transcript.thinking}
            say.get(kind, transcript.context)(content)
    told.add(said)
    return named_paths


def _json_blocks(transcript: Transcript, data: bytes) -> Iterator[Fields]:
    for record in records_in(io.BytesIO(data), transcript):
        message = record.get("message", record)
        role = label_of(transcript, "role", record.get("role") or fields_of(message).get("role"), ROLES)
        content = message.get("content", message.get("text")) if isinstance(message, dict) else message
        if content is None and isinstance(message, dict):
            content = text_of({key: value for key, value in message.items() if key not in ("role", "status")})
        for item in list_of(content):
            block = item if isinstance(item, dict) else {"text": item}
            kind = label_of(transcript, "type", block.get("type"), _BLOCKS) or "text"
            if kind == "tool_use":
                call = {"id": name_of(block.get("id")), "name": name_of(block.get("name"))}
                yield _block(kind, unpacked(block.get("input"))) | call
            elif kind == "tool_result":
                result = {"id": name_of(block.get("tool_use_id")), "failed": block.get("is_error") is True}
                yield _block(kind, text_of(block.get("content"))) | result
            elif kind == "text":
                yield from _spoken(role, text_of(block.get("text", block)))
            else:
                yield _block("thinking" if kind in ("thinking", "reasoning") else "context", text_of(block))


def _spoken(role: str, text: str) -> Iterator[Fields]:
    if role == "assistant":
        yield _block("reply", _FILLER.sub("", text).strip())
    elif role != "user":
        yield _block("context", text)
    elif "<user_query>" not in text:
        yield _block("prompt", text.strip())
    else:
        before, _, rest = text.partition("<user_query>")
        query, closed, after = rest.rpartition("</user_query>")
        yield _block("context", before.strip())
        yield _block("prompt", (query if closed else after).strip())
        yield _block("context", after.strip() if closed else "")


def _plain_blocks(transcript: Transcript, data: bytes) -> Iterator[Fields]:
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError:
        text = data.decode(encoding_of(data), "replace")
        transcript.report("the transcript holds bytes that are not in its encoding")
    for role, marker, lines in _sections(text):
        body = "\n".join(lines).strip()
        if marker == "Tool call":
            yield from _plain_call(lines)
        elif marker == "Tool result":
            if output := "\n".join(lines[1:]).strip():
                yield _block("tool_result", output)
        elif marker:
            yield _block("thinking", body)
        else:
            yield from _spoken(role, body)


def _sections(text: str) -> Iterator[tuple[str, str, list[str]]]:
    role = marker = ""
    lines: list[str] = []
    in_query = False  # what the person wrote may look like a marker
    for line in re.split(r"\r\n?|\n", text):
        new_role = None if in_query else _ROLE_LINE.fullmatch(line)
        marked = _MARKER.match(line) if role == "assistant" else None
        if new_role or marked:
            yield role, marker, lines
            role = new_role[1] if new_role else role
            marker, lines = (marked[1], [marked[2]]) if marked else ("", [])
        else:
            lines.append(line)
            in_query = role == "user" and (in_query or "<user_query>" in line) and "</user_query>" not in line
    yield role, marker, lines


def _plain_call(lines: list[str]) -> Iterator[Fields]:
    values: dict[str, list[str]] = {}
    key = ""
    for line in lines[1:]:
        if (argument := _ARGUMENT.fullmatch(line)) and argument[1] not in values:
            key, line = argument[1], argument[2]
        values.setdefault(key, []).append(line)
    arguments = {key: "\n".join(value).strip() for key, value in values.items()}
    yield _block("tool_use", arguments) | {"name": lines[0].strip()}


def _block(kind: str, content: Any) -> Fields:
    return {"type": kind, "content": content}
