"""Real servers in processes of their own, and histories for them to serve."""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

TIMEOUT = 120  # only ever reached by a test that fails
SERVE = ["-m", "chatvault", "mcp"]
MODERN = "2026-07-28"
LARGE = 40  # logs in a large history
HELD = "s20.jsonl"  # in a large history's second batch: holding it leaves a part indexed, and a large gap
_PROBE = Path(__file__).parent / "processes" / "probe"


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def is_partial(reply):
    return any(note.startswith("Indexing is") for note in reply.get("notes", []))


def ids(reply):
    return sorted(result["id"] for result in reply["results"])


def draft(text):
    return {"platform": "test", "title": "Saved", "messages": [{"role": "user", "text": text}]}


class History:
    """Claude Code logs in the scratch home. Log `n` is the conversation `claude-code:s<n>`."""

    def __init__(self, home):
        self.folder = home / ".claude" / "projects" / "-app"
        self.corpus = home / ".chatvault" / "corpus"
        self.cache = home / "cache"
        self.folder.mkdir(parents=True)
        self.corpus.mkdir(parents=True)
        self._uuids = itertools.count()

    def path(self, number):
        return self.folder / f"s{number}.jsonl"

    def append(self, number, *texts, padding=0):
        """Padding is a field that no reader uses: it makes a log large, but quick to index."""
        records = (
            {"type": "user", "uuid": f"u{next(self._uuids)}", "message": {"content": text}, "padding": "x" * padding}
            for text in texts
        )
        with open(self.path(number), "ab") as file:
            file.write("".join(json.dumps(record) + "\n" for record in records).encode())

    def fill(self, count, padding=0):
        """Logs that all hold `common`, the oldest first."""
        for number in range(count):
            self.append(number, f"common word{number}", padding=padding)
            self.age(self.path(number), number)

    def fill_large(self):
        self.fill(LARGE, padding=600_000)

    def age(self, path, rank=0):
        """A file as young as its reading is opened once more, which would blur a count of readings."""
        os.utime(path, (1_700_000_000 + rank, 1_700_000_000 + rank))

    def cache_files(self, pattern="*"):
        return sorted(self.cache.glob(f"*/{pattern}"))


class Server:
    """A stdio server, spoken to in raw JSON-RPC."""

    def __init__(self, folder, arguments, env):
        folder.mkdir()
        self._log, self._errors = folder / "probe.log", folder / "stderr"
        self._log.touch()
        probe = {"PYTHONPATH": str(_PROBE), "PROBE_LOG": str(self._log)}
        with open(self._errors, "wb") as errors:
            self.process = psutil.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=folder,
                env=os.environ | probe | env,
            )
        self.output = []
        self._lines, self._replies, self._numbers, self._meta = queue.SimpleQueue(), {}, itertools.count(1), {}
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.output.append(line)
            self._lines.put(line)
        self._lines.put(None)

    @property
    def errors(self):
        return self._errors.read_text(errors="replace")

    @property
    def seen(self):
        """How often the server and its workers opened each file name, and whether they imported `numpy`."""
        return Counter(self._log.read_text().splitlines())

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def notify(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def send(self, method, **params):
        message = {"jsonrpc": "2.0", "id": next(self._numbers), "method": method, "params": params | self._meta}
        self.write(json.dumps(message, ensure_ascii=False).encode())
        return message["id"]

    def reply(self, number):
        while number not in self._replies:
            line = self._lines.get(timeout=TIMEOUT)
            assert line is not None, f"the server ended: {self.errors}"
            message = json.loads(line.decode())
            self._replies[message.get("id")] = message
        return self._replies.pop(number)

    def request(self, method, **params):
        return self.reply(self.send(method, **params))

    def greet(self, revision="2025-11-25"):
        if revision == MODERN:
            prefix = "io.modelcontextprotocol/"
            self._meta = {"_meta": {f"{prefix}protocolVersion": revision, f"{prefix}clientCapabilities": {}}}
            return self.request("server/discover")["result"]
        client = {"name": "test", "version": "1"}
        result = self.request("initialize", protocolVersion=revision, capabilities={}, clientInfo=client)["result"]
        self.notify("notifications/initialized")
        return result

    def result(self, tool, /, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)["result"]

    def call(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert not result.get("isError"), (result, self.errors)
        return json.loads(result["content"][0]["text"])

    def refusal(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert result["isError"], result
        return result["content"][0]["text"]

    def search_now(self, query):
        return self.call("search_conversations", query=query, sort="matches")

    def search(self, query):
        """The first answer that claims to be complete."""
        return wait_for(lambda: not is_partial(reply := self.search_now(query)) and reply)

    def reach_gate(self):
        """Index until the newest batch is searchable and a worker is held. Returns the workers."""
        wait_for(lambda: self.search_now(f"word{LARGE - 1}")["total"] and self.seen[HELD])
        return self.process.children()

    def hang_up(self):
        self.process.stdin.close()
        code = self.process.wait(TIMEOUT)
        self._reader.join(TIMEOUT)
        return code

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait(TIMEOUT)
        self._reader.join(TIMEOUT)
        for stream in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                stream.close()


@pytest.fixture
def history(home, monkeypatch):
    history = History(home)
    monkeypatch.setenv("CHATVAULT_CACHE_DIR", str(history.cache))
    return history


@pytest.fixture
def gate(tmp_path):
    """While this file exists, a server started with it cannot open the log of the same name."""
    path = tmp_path / HELD
    path.touch()
    yield path
    path.unlink(missing_ok=True)


@pytest.fixture
def serve(tmp_path, history):
    """Starts a server. `prelude` is Python code that it runs first; keywords in capitals are its variables."""
    servers = []

    def start(*, greet=True, gate=None, prelude=None, **env):
        arguments = ["-c", f"{prelude}\nfrom chatvault.cli.main import main\nmain(['mcp'])"] if prelude else SERVE
        env |= {"PROBE_GATE": str(gate)} if gate else {}
        servers.append(server := Server(tmp_path / f"server{len(servers)}", arguments, env))
        if greet:
            server.greet()
        return server

    yield start
    for server in servers:
        server.kill()
