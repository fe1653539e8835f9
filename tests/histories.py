"""Builds small histories on disk: corpus files and Claude Code logs."""

import itertools
import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

_START = datetime(2026, 1, 1, tzinfo=UTC)
_numbers = itertools.count()


def write_conversation(folder, id, *messages, name=None, **fields):
    """A corpus file. A message is a dict, or a text; texts alternate between user and assistant."""
    messages = [
        {"role": ("user", "assistant")[index % 2], "text": message} if isinstance(message, str) else message
        for index, message in enumerate(messages)
    ]
    document = {"id": id, "platform": "claude", "title": "Untitled", "updatedAt": "2026-10-01T12:00:00.000Z"}
    path = folder / (name or f"{id}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document | {"messages": messages} | fields), encoding="utf-8")
    return path


def record(kind, content, *, at=None, **fields):
    """One log record. `at` is a datetime or ISO text; without it, each record is a second later than the last."""
    number = next(_numbers)
    at = at or _START + timedelta(seconds=number)
    return {
        "type": kind,
        "uuid": f"00000000-0000-4000-8000-{number:012x}",
        "timestamp": at if isinstance(at, str) else at.isoformat(),
        "cwd": "/code/app",
        "message": {"role": kind, "content": content},
    } | fields


def user(content, **fields):
    return record("user", content, **fields)


def assistant(content, **fields):
    return record("assistant", [{"type": "text", "text": content}] if isinstance(content, str) else content, **fields)


def thinking(text, **fields):
    return assistant([{"type": "thinking", "thinking": text}], **fields)


def tool_use(name, arguments, output="ok", *, failed=False, **fields):
    """Two records: a call and its result."""
    call_id = f"toolu_{next(_numbers)}"
    return [
        assistant([{"type": "tool_use", "id": call_id, "name": name, "input": arguments}], **fields),
        user([{"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": failed}], **fields),
    ]


def bash(command, output="ok", **options):
    return tool_use("Bash", {"command": command}, output, **options)


def log_bytes(*records):
    """Each is a record, a list of records, or bytes to be written as they are."""
    return b"".join(
        item if isinstance(item, bytes) else log_bytes(*item) if isinstance(item, list) else _line(item)
        for item in records
    )


def _line(record):
    return json.dumps(record).encode() + b"\n"


def write_log(home, session, *records, folder="-code-app", agent=None):
    """The log of `claude-code:<session>`, or with `agent`, of `claude-code:<session>/agent-<agent>`."""
    name = f"{session}/subagents/agent-{agent}" if agent else session
    path = home / ".claude" / "projects" / folder / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(log_bytes(*records))
    return path


def append(path, *records):
    with path.open("ab") as file:
        file.write(log_bytes(*records))


def found(vault, query, **options):
    """The ids that a search returns, in order."""
    return [result["id"] for result in vault.search_conversations(query, **options)["results"]]


def reply_size(reply):
    return len(json.dumps(reply, ensure_ascii=False, separators=(",", ":")).encode())


def chatvault(*words, env=None, **options):
    """Run the command line in a process of its own."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | (
        {} if "input" in options else {"stdin": subprocess.DEVNULL}
    )
    return subprocess.run(
        [sys.executable, "-m", "chatvault", *words],
        env=os.environ | (env or {}),
        encoding="utf-8",
        timeout=120,
        check=False,
        **streams | options,
    )
