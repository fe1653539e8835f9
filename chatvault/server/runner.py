"""Runs tools on a few threads. The index, and numpy with it, is loaded on first use and never on the event loop."""

import asyncio
import gc
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

from chatvault.common.heap import use_one_heap
from chatvault.config import Settings

if TYPE_CHECKING:
    from chatvault.service import Service

# Runs calls on one thread while they are quick, and on more when one is slow. A search lets go of the interpreter's
# lock hundreds of times. Searches side by side hand it to and fro at each, and finish later than they would one after
# the other. Yet a call that waits, as for a file lock, must hold up no other.

_Result = TypeVar("_Result")


class CallScheduler:
    def __init__(self, threads: int, turn_seconds: float) -> None:
        """The next call starts when the latest has ended or has run for `turn_seconds`."""
        self._threads, self._turn_seconds = ThreadPoolExecutor(threads, "chatvault-call"), turn_seconds
        self._changed = threading.Condition()
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._latest: Future[Any] | None = None  # while it runs
        self._turn_ends = 0.0
        self._has_relief = False  # a thread stands by to take over
        self._busy = 0

    def submit(self, work: Callable[[], _Result]) -> "Future[_Result]":
        future: Future[_Result] = Future()
        with self._changed:
            self._waiting.append((work, future))
            self._call_relief()
            if self._latest is None:
                self._changed.notify_all()
        return future

    def finish(self) -> None:
        """Wait until no call runs or waits."""
        with self._changed:
            self._changed.wait_for(lambda: not self._busy)

    def _call_relief(self) -> None:
        if self._waiting and not self._has_relief:
            self._has_relief, self._busy = True, self._busy + 1
            self._threads.submit(self._take_over)

    def _take_over(self) -> None:
        with self._changed:
            while self._waiting and self._latest and (left := self._turn_ends - time.monotonic()) > 0:
                self._changed.wait(left)
            self._has_relief = False
            while self._waiting:
                if not self._run_next():
                    break
            self._busy -= 1
            self._changed.notify_all()

    def _run_next(self) -> bool:
        """Lets go of the lock meanwhile. False if another thread has taken over."""
        work, future = self._waiting.popleft()
        self._latest, self._turn_ends = future, time.monotonic() + self._turn_seconds
        self._call_relief()
        self._changed.release()
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        finally:
            self._changed.acquire()
        if self._latest is not future:
            return False
        self._latest = None
        return True


# How long after indexing begins a request still waits for it, before answering from the part that is done.
PATIENCE_SECONDS = 2.5
_PARALLEL_CALLS = 8
_COLLECT_AFTER_OBJECTS = 2000
_TURN_SECONDS = 0.1


class Calls:
    def __init__(self, settings: Settings) -> None:
        use_one_heap()
        self.settings = settings
        self._service: Service | None = None
        self._opening = threading.Lock()
        # Its own, so that slow calls cannot use up the threads that read and write the standard streams.
        # Calls to a cluster mostly wait, so they gain nothing by taking turns.
        self._threads = CallScheduler(_PARALLEL_CALLS, 0 if settings.opensearch_url else _TURN_SECONDS)

    def open(self) -> "Service":
        """Blocks. The first call starts indexing."""
        with self._opening:
            if self._service is None:
                from chatvault.service import Service

                self._service = Service(self.settings, max_bytes=self.settings.max_bytes, patience=PATIENCE_SECONDS)
                self._service.warm_up()
                # The program starts with the collector all but off. Each request leaves cycles in the SDK, though.
                gc.freeze()
                gc.set_threshold(_COLLECT_AFTER_OBJECTS)
            return self._service

    async def run(self, work: Callable[["Service"], _Result]) -> _Result:
        """Once cancelled, work that still waits is dropped, and work that has begun keeps its thread to its end."""
        return await asyncio.wrap_future(self._threads.submit(partial(self._run, work, perf_counter())))

    def _run(self, work: Callable[["Service"], _Result], arrived: float) -> _Result:
        service = self.open()
        from chatvault.ingest.indexer import arrival

        arrival.set(arrived)
        return work(service)

    def finish(self) -> None:
        """Wait for the calls whose clients have left."""
        self._threads.finish()

    def close(self) -> None:
        if self._service:
            self._service.close(finish_merging=False)
