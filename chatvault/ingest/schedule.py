"""Deals jobs out to workers in batches, and hands back their segments in an order that can be committed."""

import math
from collections import deque
from collections.abc import Callable, Iterator

from msgspec import structs

from chatvault.ingest.batches import read_batch
from chatvault.ingest.jobs import Job, Report
from chatvault.ingest.workers import News, Pool, worker_count

BATCH_COST = 40_000_000  # bytes of text


class Schedule:
    def __init__(self, pool: Pool, jobs: list[Job], smallest: int, is_first: bool) -> None:
        self.is_void = False  # a failed batch came out differently when read again, so what followed it does not fit
        self._pool, self._workers = pool, worker_count()
        self._waiting = deque(jobs)
        self._open: set[int] = set()  # the serials of the jobs that are given out and not yet handed back
        self._built: list[tuple[list[Job], Report, bytes]] = []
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

    def finished(self, timeout: float) -> Iterator[tuple[list[Job], Report, bytes]]:
        """The batches that can be committed now. Part of a log has to wait for the part before it."""
        if news := self._pool.take(timeout):
            self._take_in(news)
        del news
        while ready := [place for place, (jobs, _, _) in enumerate(self._built) if not self._follows_open(jobs)]:
            self._open.difference_update(job.serial for job in self._built[ready[0]][0])
            yield self._built.pop(ready[0])

    def _follows_open(self, jobs: list[Job]) -> bool:
        return any(job.previous and job.previous.serial in self._open for job in jobs)

    def _take_in(self, news: News) -> None:
        jobs, report, segment = news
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
