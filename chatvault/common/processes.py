"""How chatvault finds and starts other processes, and how many cores they can have."""

import mmap
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, TYPE_CHECKING, cast

if TYPE_CHECKING:
    from io import BufferedReader
    from queue import SimpleQueue


def command_running(module: str, function: str) -> list[str]:
    """The process imports from where this one does, and not the caller's main module."""
    start = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import {function}; {function}()"
    return [sys.executable, "-c", start, *map(os.path.abspath, sys.path)]


class ChildProcess:
    """Runs a function of ours that takes messages from `from_parent` and answers with `to_parent`.

    `multiprocessing` would import the caller's main module again, and leave children behind if the parent is killed.
    """

    def __init__(self, module: str, function: str, variables: Mapping[str, str] = {}, quiet: bool = False) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        command, env = command_running(module, function), {**os.environ, **variables}
        self._process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL if quiet else None, env=env)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: bytes) -> None:
        assert self._process.stdin
        _send(self._process.stdin, message)

    def receive(self) -> bytes:
        """Raises `EOFError` if the child has ended."""
        assert self._process.stdout
        return _receive(self._process.stdout)

    def receive_large(self) -> mmap.mmap:
        """A message that is not empty, in memory that goes back to the system as soon as it is let go."""
        stream = cast("BufferedReader", self._process.stdout)
        message = mmap.mmap(-1, _size_of_next(stream), access=mmap.ACCESS_COPY)
        if stream.readinto(message) < len(message):
            raise EOFError
        return message

    def stop(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:
            self._process.wait()


def from_parent() -> "SimpleQueue[tuple[bytes, float]]":
    """In a child: the messages, each with the `perf_counter` of its arrival. It exits the moment its input closes."""
    import signal
    from queue import SimpleQueue
    from threading import Thread
    from time import perf_counter

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    messages: SimpleQueue[tuple[bytes, float]] = SimpleQueue()
    # Not sys.stdin, whose lock the listener would hold when the interpreter exits.
    stream = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)

    def listen() -> None:
        try:
            while True:
                messages.put((_receive(stream), perf_counter()))
        finally:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    return messages


def to_parent(message: bytes) -> None:
    try:
        _send(sys.stdout.buffer, message)
    except BrokenPipeError:
        os._exit(0)


def _send(stream: IO[bytes], data: bytes) -> None:
    stream.write(len(data).to_bytes(8))
    stream.write(data)
    stream.flush()


def _receive(stream: IO[bytes]) -> bytes:
    size = _size_of_next(stream)
    if len(data := stream.read(size)) < size:
        raise EOFError
    return data


def _size_of_next(stream: IO[bytes]) -> int:
    if len(header := stream.read(8)) < 8:
        raise EOFError
    return int.from_bytes(header)


def core_count() -> int:
    """A container or `taskset` may grant fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def find_program(name: str, search_path: str | None = None) -> str | None:
    """Unlike `shutil.which`, it never looks in the working directory, where a project could put a `claude.bat`."""
    folders = (os.environ.get("PATH", os.defpath) if search_path is None else search_path).split(os.pathsep)
    places = [name] if os.path.dirname(name) else [os.path.join(it, name) for it in folders if os.path.isabs(it)]
    endings = [""]
    if sys.platform == "win32":
        known = (os.environ.get("PATHEXT") or ".COM;.EXE;.BAT;.CMD").lower().split(";")
        endings = endings if os.path.splitext(name)[1].lower() in filter(None, known) else known
    files = (place + ending for place in places for ending in endings)
    return next((file for file in files if os.path.isfile(file) and os.access(file, os.X_OK)), None)
