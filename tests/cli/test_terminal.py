import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from histories import assistant, chatvault, user, write_conversation, write_log

pty = pytest.importorskip("pty")
HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m\r\x08\u202e"
STYLE = re.compile(r"\x1b\[[0-9;]+m")


def on_terminal(*words, **env):
    ours, theirs = pty.openpty()
    chunks = []

    def drain():
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                chunks.append(chunk)

    reader = threading.Thread(target=drain)
    reader.start()
    try:
        chatvault(*words, env={"TERM": "xterm", "NO_COLOR": ""} | env, stdout=theirs, stderr=theirs)
    finally:
        os.close(theirs)
        reader.join()
        os.close(ours)
    return b"".join(chunks).decode().replace("\r\n", "\n")


def test_matches_are_highlighted_unless_colour_is_off(home):
    write_log(home, "s", user("hi"), assistant("é the Kiwi is ripe"))
    assert "é the \x1b[1;33mKiwi\x1b[0m is ripe" in on_terminal("search", "kiwi")
    assert "é the Kiwi is ripe" in on_terminal("search", "kiwi", NO_COLOR="1")


def test_control_characters_never_reach_the_terminal(home):
    corpus = home / ".chatvault" / "corpus"
    message = {"role": HOSTILE, "text": f"{HOSTILE} kiwi {HOSTILE}.", "images": [{"mime": HOSTILE}]}
    fields = {"title": HOSTILE, "platform": HOSTILE, "project": HOSTILE}
    write_conversation(corpus, f"a{HOSTILE}", message, message, name="a.json", **fields)
    (corpus / f"{HOSTILE}.json").write_text("{")
    chatvault("index")
    for words in (["search", "kiwi", "--detail", "detailed"], ["show", "a"], ["show", "b"], ["list"], ["status"]):
        output = STYLE.sub("", on_terminal(*words))
        assert "owned" in output
        assert output.replace("\n", "").isprintable(), words
    output = on_terminal("show", "a", "--json").strip()
    assert (output.isprintable(), json.loads(output)["title"]) == (True, HOSTILE)


def test_a_progress_bar_shows_on_a_terminal_only(home):
    for number in range(12):
        write_log(home, f"s{number}", user("go"), assistant("many words to index " * 150_000))
    output = on_terminal("index", "--cache-dir", "off")
    assert re.search(r"Indexing.*\d+%.*12 conversations", output, re.DOTALL)
    assert chatvault("index", "--cache-dir", "off").stderr == ""


def test_a_closed_pipe_ends_quietly(home):
    write_log(home, "s", user("line\n" * 100_000))
    command = [sys.executable, "-m", "chatvault", "show", "s"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        result = chatvault("list", stdout=full)
    assert (result.returncode, result.stderr) == (1, "chatvault: [Errno 28] No space left on device\n")
