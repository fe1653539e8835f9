"""One JSON object a line on standard error.

A logged message or an exception's text may quote a query, a conversation or a token, so neither is ever written.
What is written of them is the place in the code, and the exception's type.
"""

import json
import logging
import os
import queue
import sys
import threading
import traceback
from contextlib import suppress

from chatvault.times import now_ms, to_iso

_MAX_WAITING_LINES = 10_000
_LAST_WRITE_SECONDS = 2.0


class Log(logging.Handler):
    """Writes on a thread of its own, and drops lines sooner than let a full pipe stop the server."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.dropped = 0
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="chatvault-log", daemon=True)

    def start(self) -> None:
        """From now on, whatever the process would print of a warning or an error comes here."""
        self._writer.start()
        logging.basicConfig(handlers=[self], level=logging.WARNING, force=True)
        logging.captureWarnings(True)
        sys.excepthook = lambda _kind, error, _trace: self.failure(error)
        threading.excepthook = lambda event: self.failure(event.exc_value)
        sys.unraisablehook = lambda event: self.failure(event.exc_value)

    def stop(self) -> None:
        self._lines.put(None)
        self._writer.join(_LAST_WRITE_SECONDS)

    def event(self, name: str, level: str = "info", **fields: object) -> None:
        if self._lines.qsize() >= _MAX_WAITING_LINES:
            self.dropped += 1
            return
        given = {key: value for key, value in fields.items() if value is not None}
        self._lines.put(json.dumps({"time": to_iso(now_ms()), "level": level, "event": name, **given}) + "\n")

    def failure(self, error: BaseException | None) -> None:
        self.event("failure", "error", errors=_outline(error))

    def emit(self, record: logging.LogRecord) -> None:
        errors = _outline(record.exc_info[1]) if record.exc_info else None
        place = _place(record.pathname, record.lineno, record.funcName)
        self.event("report", record.levelname.lower(), logger=record.name, place=place, errors=errors)

    def _write(self) -> None:
        while (line := self._lines.get()) is not None:
            rest = line.encode()
            with suppress(OSError):
                while rest:  # not through sys.stderr, whose lock a blocked write would keep at exit
                    rest = rest[os.write(2, rest) :]


def _outline(error: BaseException | None) -> list[dict[str, object]]:
    """The error, its causes and the members of a group."""
    found: list[dict[str, object]] = []
    waiting, seen = [error], set()
    while waiting:
        if (error := waiting.pop()) is None or id(error) in seen:
            continue
        seen.add(id(error))
        stack = [
            _place(frame.f_code.co_filename, line, frame.f_code.co_name)
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        errno = {"errno": error.errno} if isinstance(error, OSError) and isinstance(error.errno, int) else {}
        found.append({"type": type(error).__name__, **errno, "stack": stack})
        waiting.append(error.__cause__ or error.__context__)
        if isinstance(error, BaseExceptionGroup):
            waiting += error.exceptions
    return found


def _place(path: str, line: int, function: str) -> str:
    return f"{'/'.join(path.split(os.sep)[-2:])}:{line} {function}"
