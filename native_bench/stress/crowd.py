"""Starts the clients, kills them and their workers, and reads their journals."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
import psutil

from chatvault.errors import VaultError
from native_bench.stress.client import Note

_PATIENCE_SECONDS = 600


class Crowd:
    def __init__(self, folder: Path, size: int, seed: int, queries: list[str]) -> None:
        self._folder, self._size, self._seed, self._queries = folder, size, seed, queries
        self._dice = random.Random(seed)
        self._clients: dict[str, subprocess.Popen[bytes]] = {}
        self._started = 0

    def __enter__(self) -> Self:
        self._folder.mkdir()
        for _ in range(self._size):
            self._start()
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self._clients):
            self._kill(name)

    def _start(self) -> None:
        name, self._started = f"client{self._started}", self._started + 1
        arguments = [str(self._started - 1), name, str(self._seed), str(self._folder / name), *self._queries]
        with open(self._folder / f"{name}.errors", "wb") as errors:
            command = [sys.executable, "-m", "native_bench.stress.client", *arguments]
            self._clients[name] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
            )

    def _kill(self, name: str) -> None:
        with self._clients.pop(name) as client:
            client.kill()

    def _require_alive(self) -> None:
        for name, client in self._clients.items():
            if client.poll() is not None:
                raise VaultError(f"{name} ended by itself, with exit code {client.returncode}:\n{self._errors(name)}")

    def workers(self) -> list[psutil.Process]:
        self._require_alive()
        clients = {client.pid for client in self._clients.values()}
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.ppid() in clients and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def kill_worker(self) -> bool:
        if workers := self.workers():
            with suppress(psutil.NoSuchProcess):
                self._dice.choice(workers).kill()
                return True
        return False

    def kill_client(self) -> bool:
        """One that is past its start, and if possible at work. The first two live on, to show what long use does."""
        names = [name for name in [*self._clients][min(2, self._size - 1) :] if (self._folder / name).exists()]
        busy = [name for name in names if self._is_running(name)]
        if not names:
            return False
        self._kill(self._dice.choice(busy or names))
        self._start()
        return True

    def _is_running(self, name: str) -> bool:
        """A sweep or a merge has a thread, beside the main one and the one that listens."""
        process = psutil.Process(self._clients[name].pid)
        return process.num_threads() > 2 or process.status() != psutil.STATUS_SLEEPING

    def await_calls(self) -> None:
        """As many more as there are clients. Otherwise kills outrun the work, and most clients die before they save."""
        wanted, deadline = self._calls() + self._size, time.monotonic() + _PATIENCE_SECONDS
        while self._calls() < wanted:
            self._require_alive()
            if time.monotonic() > deadline:
                raise VaultError(f"the processes made fewer than {self._size} calls in {_PATIENCE_SECONDS} s")
            time.sleep(0.1)

    def _calls(self) -> int:
        return sum(path.read_bytes().count(b"\n") for path in self._folder.iterdir() if not path.suffix)

    def finish(self) -> None:
        """All stop before any answers, or one's last save would be missing from another's answers."""
        inputs = [client.stdin for client in self._clients.values() if client.stdin]
        for stream in inputs:
            os.write(stream.fileno(), b"\n")
        with ThreadPoolExecutor(1) as waiter:
            outputs = [client.stdout for client in self._clients.values() if client.stdout]
            if wait([waiter.submit(stream.readline) for stream in outputs], _PATIENCE_SECONDS).not_done:
                for client in self._clients.values():
                    client.kill()
                raise VaultError(f"a process did not finish its call within {_PATIENCE_SECONDS} s")
        for stream in inputs:
            stream.close()
        for name, client in self._clients.items():
            try:
                if client.wait(_PATIENCE_SECONDS):
                    raise VaultError(f"{name} ended with exit code {client.returncode}:\n{self._errors(name)}")
            except subprocess.TimeoutExpired:
                raise VaultError(f"{name} gave no final answers within {_PATIENCE_SECONDS} s") from None

    def notes(self) -> list[tuple[str, Note]]:
        notes = []
        for name in (f"client{number}" for number in range(self._started)):
            with suppress(FileNotFoundError):
                *lines, _cut_short = (self._folder / name).read_bytes().split(b"\n")
                notes += [(name, msgspec.json.decode(line, type=Note)) for line in lines]
            if errors := self._errors(name):
                notes.append((name, Note("failed", text=errors)))
        return notes

    def _errors(self, name: str) -> str:
        return (self._folder / f"{name}.errors").read_text(errors="replace")[-2000:]
