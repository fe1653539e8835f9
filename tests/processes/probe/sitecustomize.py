"""Loaded by a server under test and by its workers. It logs what they open, and can hold indexing at one file."""

import os
import re
import sys
import time

_LOG, _GATE = os.environ["PROBE_LOG"], os.environ.get("PROBE_GATE")
_HISTORY_FILE = re.compile(r"[/\\](projects|corpus)[/\\].*\.jsonl?$")


def _note(line):
    with open(_LOG, "a", encoding="utf-8", errors="surrogateescape") as log:
        log.write(line + "\n")


def _watch(event, arguments):
    if event == "import" and arguments[0].split(".")[0] == "numpy":
        _note("numpy")
    elif event == "open" and _HISTORY_FILE.search(str(arguments[0])):
        name = os.path.basename(arguments[0])
        _note(name)
        while _GATE and name == os.path.basename(_GATE) and os.path.exists(_GATE):
            time.sleep(0.05)


sys.addaudithook(_watch)
