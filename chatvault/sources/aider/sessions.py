"""Finds the sessions in a history file, and gives each a path and a version of its own."""

import os
import re
import time
from collections import Counter
from io import BytesIO
from typing import BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from chatvault.errors import Unreadable
from chatvault.sources.base import Version
from chatvault.sources.project_files import require_plain_text
from chatvault.sources.remembered import is_settled, mark_of
from chatvault.sources.timestamps import LATEST

MAX_BYTES = 256 << 20
UNDATED = "undated"
# A reply may quote the heading. A real one is followed by aider's own lines, a prompt, the next heading, or nothing.
HEADING = re.compile(
    rb"# aider chat started at (\d{4})-(\d\d)-(\d\d) (\d\d):(\d\d):(\d\d)[ \t\r]*(?:\n\s*+|\Z)(?=>|####|# aider|\Z)"
)
# The file's time tells when its last session ended, unless a copy or a checkout has set it long after.
_LONGEST_SESSION_NS = 3 * 86_400 * 10**9


class Span(NamedTuple):
    start: int
    version: Version  # its time is when the session ended, as far as that is known
    started_at: int | None


class HistoryFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self._known: tuple[object, dict[str, Span]] = None, {}

    def sessions(self) -> dict[str, Span]:
        """By start time as written. Raises `OSError`, also for a file that cannot be split."""
        stat = os.stat(self.path)
        stamp = mark_of(stat)
        known_stamp, sessions = self._known
        if stamp != known_stamp:
            settled = is_settled([stat])
            if stat.st_size > MAX_BYTES:
                raise OSError(f"the file is over {MAX_BYTES >> 20} MB; move its older sessions to another folder")
            with open(self.path, "rb") as file:
                try:
                    require_plain_text(file)
                except Unreadable as error:
                    raise OSError(str(error)) from None
                file.seek(0)
                sessions = _split(file.read(MAX_BYTES), stat.st_mtime_ns)
            self._known = stamp if settled else None, sessions
        return sessions

    def span(self, key: str) -> Span:
        if (span := self.sessions().get(key)) is None:
            raise FileNotFoundError(f"{self.path}#{key}")
        return span

    def open(self, key: str) -> BinaryIO:
        span = self.span(key)
        with open(self.path, "rb") as file:
            file.seek(span.start)
            return BytesIO(file.read(span.version.st_size))


def _split(data: bytes, modified_ns: int) -> dict[str, Span]:
    headings = [found for found in HEADING.finditer(data) if _starts_line(data, found.start())]
    starts = [0, *(heading.start() for heading in headings), len(data)]
    sessions, repeats = {}, Counter[str]()
    for heading, start, end in zip([None, *headings], starts, starts[1:], strict=False):
        # Without the blank line that the next session puts before its heading, which is no change to this one.
        text = data[start:end].rstrip(b"\r\n")
        if not text.removeprefix(b"\xef\xbb\xbf").strip():
            continue
        key = (b"%b%b%b-%b%b%b" % heading.groups()).decode() if heading else UNDATED
        repeats[key] += 1
        started_at = _local_time(heading) if heading else None
        ended_ns = modified_ns if started_at is None else started_at * 10**6
        if end == len(data) and 0 < modified_ns - ended_ns < _LONGEST_SESSION_NS:
            ended_ns = modified_ns
        version = Version(len(text), ended_ns, xxh3_64_intdigest(text))
        sessions[key if repeats[key] == 1 else f"{key}.{repeats[key]}"] = Span(start, version, started_at)
    return sessions


def _starts_line(data: bytes, position: int) -> bool:
    return position == 0 or data.endswith((b"\n", b"\xef\xbb\xbf"), 0, position)


def _local_time(heading: re.Match[bytes]) -> int | None:
    try:
        written = time.strptime(b" ".join(heading.groups()).decode(), "%Y %m %d %H %M %S")
        started_at = int(time.mktime(written)) * 1000
    except (ValueError, OverflowError):
        return None
    return started_at if 0 < started_at < LATEST else None
