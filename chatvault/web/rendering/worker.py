"""The process that renders: a line of JSON in, a line of JSON out. It ends when its input closes."""

import faulthandler
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from chatvault.web.rendering.code import render_code
from chatvault.web.rendering.diffs import render_edit, render_patch
from chatvault.web.rendering.markdown import TooDeep, render_markdown

_SECONDS = 2.0
_MAX_HTML = 1_500_000  # a few characters of a table can stand for thousands of empty cells


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    for line in sys.stdin.buffer:
        with _watchdog():
            html = _render(*msgspec.json.decode(line))
        sys.stdout.buffer.write(msgspec.json.encode(html) + b"\n")
        sys.stdout.buffer.flush()


@contextmanager
def _watchdog() -> Iterator[None]:
    """Ends the process without the interpreter's help, which a regular expression that backtracks may not allow."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(_SECONDS, exit=True)
        yield
        faulthandler.cancel_dump_traceback_later()
    else:
        signal.setitimer(signal.ITIMER_PROF, _SECONDS)  # of CPU time, so that a busy machine costs no formatting
        yield
        signal.setitimer(signal.ITIMER_PROF, 0)


def _render(form: str, text: str, other: str) -> str | None:
    try:
        if form == "markdown":
            html = render_markdown(text)
        elif form == "code":
            html = render_code(text, path=other)
        else:
            html = render_edit(text, other) if form == "edit" else render_patch(text)
    except (TooDeep, RecursionError):
        return None
    return html if len(html) <= _MAX_HTML else None
