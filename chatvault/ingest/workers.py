"""Worker processes that run `read_batch`, spoken to over their standard streams.

`multiprocessing` would import the caller's main module again in each worker, and leave workers behind if the
parent is killed. These exit the moment their input closes.
"""

import os
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, NamedTuple, Self

import msgspec

from chatvault.ingest.batches import read_batch
from chatvault.ingest.jobs import Job, Report
from chatvault.processes import command_running, core_count

_MAX_WORKERS = 6
# Left to itself, glibc comes to keep a segment's large arrays on its heap, which then grows from batch to batch.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_MMAP_THRESHOLD_": "5000000", "MALLOC_TRIM_THRESHOLD_": "20000000"}


class News(NamedTuple):
    """A batch is first read, and has a report; then built, and has a segment, which is empty if its worker failed."""

    jobs: list[Job]
    report: Report | None
    segment: bytes | None


def worker_count() -> int:
    return min(core_count(), _MAX_WORKERS)


class Pool:
    def __init__(self) -> None:
        self.busy = 0
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []
        self._news: queue.SimpleQueue[News] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._all:
            process.kill()
        for process in self._all:
            with suppress(OSError), process:
                process.wait()

    def submit(self, jobs: list[Job]) -> None:
        self.busy += 1
        try:
            process = self._idle.pop() if self._idle else self._start()
        except OSError:
            self._news.put(News(jobs, None, b""))
        else:
            threading.Thread(target=self._run, args=(process, jobs), name="chatvault-worker", daemon=True).start()

    def take(self, timeout: float) -> News | None:
        """The next news of a batch, if any comes in time."""
        try:
            news = self._news.get(timeout=timeout)
        except queue.Empty:
            return None
        self.busy -= news.segment is not None
        return news

    def _start(self) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            command_running("chatvault.ingest.workers", "serve"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT,
        )
        self._all.append(process)
        return process

    def _run(self, process: subprocess.Popen[bytes], jobs: list[Job]) -> None:
        assert process.stdin
        assert process.stdout
        report, segment = None, b""
        try:
            _send(process.stdin, msgspec.msgpack.encode(jobs))
            report = msgspec.msgpack.decode(_receive(process.stdout), type=Report)
            self._news.put(News(jobs, report, None))
            segment = _receive(process.stdout)
            self._idle.append(process)
        except (OSError, EOFError, ValueError):
            process.kill()
        finally:
            self._news.put(News(jobs, report, segment))


def _send(stream: IO[bytes], data: bytes) -> None:
    stream.write(len(data).to_bytes(8))
    stream.write(data)
    stream.flush()


def _receive(stream: IO[bytes]) -> bytes:
    header = stream.read(8)
    data = stream.read(int.from_bytes(header))
    if len(header) < 8 or len(data) < int.from_bytes(header):
        raise EOFError
    return data


def serve() -> None:
    """A worker's main function."""
    import gc
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.disable()
    batches: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                batches.put(_receive(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            report, build = read_batch(msgspec.msgpack.decode(batches.get(), type=list[Job]))
            _send(sys.stdout.buffer, msgspec.msgpack.encode(report))
            _send(sys.stdout.buffer, build())
            del build
            gc.collect()
    # The parent is gone. An orderly exit would abort, since the listener holds the lock of the input.
    os._exit(0)
