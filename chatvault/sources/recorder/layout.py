"""Where the recorder's files are, and how a setting and a record are written in them."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

PLATFORM = "recorder"
PROJECT_FILE = ".chat_history"
GLOBAL_FOLDER = ".my_chat_history_mcp"
GLOBAL_FILE = "chat_history.txt"
MARKER = "# === CHAT HISTORY RECORDS ==="
DEFAULT_FORMAT = "timestamp|user_input|system_output_summary|file_operations_or_mcp_calls|llm_name"
NO_OPERATIONS = "regular_response"
NO_MODEL = "unknown"
HEADER = f"""\
# The turns that record_chat_history keeps for this project.
# With global_memory set to true, each is also appended to a file for all projects, in ~/{GLOBAL_FOLDER}.
global_memory=false,format={DEFAULT_FORMAT}

{MARKER}
"""
# The line that opens a record: seconds since the epoch, or ISO 8601 in the oldest files.
TIME_LINE = re.compile(r"\s*([0-9]{9,13}(?:\.[0-9]+)?|[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9:.+Z-]+)\s*")

_MAX_FORMAT_CHARS = 200
_KEY = re.compile(r"(?:^|,)\s*(global_memory|format)\s*=")
_RESERVED_START = re.compile(r"[US]:|#|global_memory|format\s*=")


class Setting(NamedTuple):
    global_memory: bool = False
    format: str = DEFAULT_FORMAT


class Turn(NamedTuple):
    time: str
    prompt: str
    reply: str
    operations: str = NO_OPERATIONS
    model: str = NO_MODEL


def global_folder() -> str:
    return os.path.join(os.path.expanduser("~"), GLOBAL_FOLDER)


def global_file() -> str:
    folder = global_folder()
    return folder if os.path.isfile(folder) else os.path.join(folder, GLOBAL_FILE)


def parse_setting(head: bytes) -> Setting:
    """Only lines above the marker and the first record count, so nothing that is recorded can change it."""
    for line in map(str.strip, head.decode("utf-8-sig", "replace").split("\n")):
        if line == MARKER or TIME_LINE.fullmatch(line):
            break
        if not line.startswith("#") and (parts := _KEY.split(line)[1:]):
            values = dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
            enabled = values.get("global_memory", "").partition(",")[0].strip().lower() in ("true", "1", "yes")
            return Setting(enabled, values.get("format", "")[:_MAX_FORMAT_CHARS] or DEFAULT_FORMAT)
    return Setting()


def format_turn(turn: Turn) -> str:
    """No line of the result but the first can be taken for the start of a record, by any rule for splitting lines."""
    lines = [
        turn.time,
        *(f"U: {line}" for line in turn.prompt.splitlines()),
        *(f"S: {line}" for line in turn.reply.splitlines()),
        _bare_line(turn.operations) or NO_OPERATIONS,
        _bare_line(turn.model) or NO_MODEL,
    ]
    return "\n".join(lines) + "\n\n"


def parse_turn(time: str, lines: list[str]) -> Turn:
    """From the lines after a record's time. Older records lack the model, and may lack the prefixes too."""
    answer = [place for place, line in enumerate(lines) if line.startswith("S:")]
    if answer:
        prompt, reply, rest = lines[: answer[0]], lines[answer[0] : answer[-1] + 1], lines[answer[-1] + 1 :]
    else:
        end = max((place for place, line in enumerate(lines) if line.startswith("U:")), default=0) + 1
        prompt, reply, rest = lines[:end], lines[end : end + 1], lines[end + 1 :]
    rest = [line for line in rest if line.strip()]
    # Whatever else stands before the last two lines can only be more of the answer.
    reply, (operations, model, *_) = reply + rest[:-2], (*rest[-2:], "", "")
    return Turn(time, _unprefixed(prompt, "U:"), _unprefixed(reply, "S:"), operations.strip(), model.strip())


def debris_start(lines: list[str]) -> int:
    """Where, in the lines after a record's time, the remains of a later one begin that a crash left without its time.

    They stand after a blank line, and are the first digits of that time, or begin with the zeros of a lost write.
    """
    start, is_tail = len(lines), True
    for place in range(len(lines) - 1, 0, -1):
        if line := lines[place].strip():
            if not lines[place - 1].strip() and (line[0] == "\0" or (is_tail and line.isdigit())):
                start, is_tail = place, True
            else:
                is_tail = False
    return start


def _bare_line(text: str) -> str:
    line = " ".join(text.split())
    is_ambiguous = line.isdigit() or TIME_LINE.fullmatch(line) or _RESERVED_START.match(line)
    return f'"{line}"' if is_ambiguous else line


def _unprefixed(lines: Iterable[str], prefix: str) -> str:
    return "\n".join(line[len(prefix) :].removeprefix(" ") if line.startswith(prefix) else line for line in lines)
