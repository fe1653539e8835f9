"""Runs the engines, and MCP servers, each in a fresh process."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from msgspec import Struct

from chatvault.bench.processes import watched_run
from chatvault.bench.workload import MB
from chatvault.errors import VaultError

_WORKER = "native_bench.engines.worker"


class Build(Struct, frozen=True, rename="camel"):
    decoders: int  # processes that decode beside the one that writes
    seconds: float  # from the start of the process
    cpu_seconds: float  # of all its processes: builds cannot take turns, and this shows one that met a busy machine
    peak_mb: float  # resident, summed over all its processes
    size_mb: float


def build(engine: str, folder: Path, decoders: int = 0) -> Build:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    before = os.times()
    run = watched_run(f"indexing with {engine}", ["-m", _WORKER, "build", engine, str(folder), str(decoders)])
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Build(decoders, run.seconds, cpu, run.peak_bytes / MB, size_mb(folder))


def size_mb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / MB


class Child:
    """A process that is spoken to in lines of JSON."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process

    def tell(self, message: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # the missing answer reports it
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def ask(self, message: object) -> Any:
        assert self._process.stdout
        self.tell(message)
        if not (line := self._process.stdout.readline()):
            raise VaultError(f"{self._process.args!r} ended with exit code {self._process.wait()}")
        return json.loads(line)

    def private_mb(self) -> float:
        """Its unique set size, and that of any process it has started."""
        process = psutil.Process(self._process.pid)
        return sum(member.memory_full_info().uss for member in (process, *process.children(recursive=True))) / MB


@contextmanager
def started(module: str, *arguments: str) -> Iterator[Child]:
    command = [sys.executable, "-m", module, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Child(process)
        finally:
            process.kill()


@contextmanager
def serving(engine: str, folder: Path) -> Iterator[Child]:
    """Ask it `[method, *arguments]`; it answers `[milliseconds, result]`, timed inside its process."""
    with started(_WORKER, "serve", engine, str(folder)) as child:
        yield child
