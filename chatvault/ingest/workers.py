"""Worker processes that index batches of files, and the schedule that deals the batches out."""

import gc
import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import msgspec
from msgspec import structs

from chatvault.common.processes import ChildProcess, core_count, from_parent, to_parent
from chatvault.index.sections import Buffer
from chatvault.ingest.batches import read_batch
from chatvault.ingest.plan import Job, Report

_MAX_WORKERS = 6
# Left to itself, glibc comes to keep a segment's large arrays on its heap, which then grows from batch to batch.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_MMAP_THRESHOLD_": "5000000", "MALLOC_TRIM_THRESHOLD_": "20000000"}


class WorkerEvent(NamedTuple):
    """A batch is first read, and has a report; then built, and has a segment, which is empty if its worker failed."""

    jobs: list[Job]
    report: Report | None
    segment: Buffer | None


def worker_count() -> int:
    return min(core_count(), _MAX_WORKERS)


class Pool:
    def __init__(self) -> None:
        self.busy = 0
        self._all: list[ChildProcess] = []
        self._idle: list[ChildProcess] = []
        self._events: queue.SimpleQueue[WorkerEvent] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._all:
            process.stop()

    def submit(self, jobs: list[Job]) -> None:
        self.busy += 1
        try:
            process = self._idle.pop() if self._idle else self._start()
        except OSError:
            self._events.put(WorkerEvent(jobs, None, b""))
        else:
            threading.Thread(target=self._run, args=(process, jobs), name="chatvault-worker", daemon=True).start()

    def take(self, timeout: float) -> WorkerEvent | None:
        """The next news of a batch, if any comes in time."""
        try:
            event = self._events.get(timeout=timeout)
        except queue.Empty:
            return None
        self.busy -= event.segment is not None
        return event

    def _start(self) -> ChildProcess:
        self._all.append(process := ChildProcess(__name__, "serve", _ENVIRONMENT))
        return process

    def _run(self, process: ChildProcess, jobs: list[Job]) -> None:
        report = None
        segment: Buffer = b""
        try:
            process.send(msgspec.msgpack.encode(jobs))
            report = msgspec.msgpack.decode(process.receive(), type=Report)
            self._events.put(WorkerEvent(jobs, report, None))
            segment = process.receive_large()
            self._idle.append(process)
        except (OSError, EOFError, ValueError):
            process.stop()
        finally:
            self._events.put(WorkerEvent(jobs, report, segment))


def serve() -> None:
    """A worker's main function."""
    gc.disable()
    gc.freeze()
    batches = from_parent()
    while True:
        report, build = read_batch(msgspec.msgpack.decode(batches.get()[0], type=list[Job]))
        to_parent(msgspec.msgpack.encode(report))
        to_parent(build())
        del build
        gc.collect()


BATCH_COST = 40_000_000  # bytes of text


class Schedule:
    def __init__(self, pool: Pool, jobs: list[Job], smallest: int, is_first: bool) -> None:
        self.is_void = False  # a failed batch came out differently when read again, so what followed it does not fit
        self._pool, self._workers = pool, worker_count()
        self._waiting = deque(jobs)
        self._open: set[int] = set()  # the serials of the jobs that are given out and not yet handed back
        self._built: list[tuple[list[Job], Report, Buffer]] = []
        # Equal batches keep all workers busy to the end.
        share = sum(job.cost for job in jobs) / self._workers
        self._even = max(share / max(1, math.ceil(share / BATCH_COST)), smallest)
        self._size = smallest if is_first else self._even

    @property
    def is_done(self) -> bool:
        return not self._waiting and not self._open

    def start(self, numbered: Callable[[list[Job]], list[Job]]) -> None:
        while self._waiting and self._pool.busy < self._workers:
            batch = [self._waiting.popleft()]
            cost = batch[0].cost
            # A huge log starts a batch, so that it is read first and indexed after.
            while self._waiting and cost < self._size and self._waiting[0].cost <= BATCH_COST:
                batch.append(self._waiting.popleft())
                cost += batch[-1].cost
            # A job that did not fit goes out again while its first batch is still open, under a new serial.
            batch = numbered([structs.replace(job) for job in batch])
            self._open.update(job.serial for job in batch)
            self._pool.submit(batch)
            self._size = self._even

    def finished(self, timeout: float) -> Iterator[tuple[list[Job], Report, Buffer]]:
        """The batches that can be committed now. Part of a log has to wait for the part before it."""
        if event := self._pool.take(timeout):
            self._take_in(event)
        del event
        while ready := [place for place, (jobs, _, _) in enumerate(self._built) if not self._follows_open(jobs)]:
            self._open.difference_update(job.serial for job in self._built[ready[0]][0])
            yield self._built.pop(ready[0])

    def _follows_open(self, jobs: list[Job]) -> bool:
        return any(job.previous and job.previous.serial in self._open for job in jobs)

    def _take_in(self, event: WorkerEvent) -> None:
        jobs, report, segment = event
        if report and segment is None:
            self._waiting.extendleft(reversed(report.left_over(jobs)))
        elif report and segment:
            self._built.append((jobs, report, segment))
        else:
            # A worker that could not start, or died, loses nothing: the batch is read here, where errors can be seen.
            again, build = read_batch(jobs)
            if report is None:
                self._waiting.extendleft(reversed(again.left_over(jobs)))
            self.is_void = report is not None and again.left_over(jobs) != report.left_over(jobs)
            if not self.is_void:
                self._built.append((jobs, again, build()))
