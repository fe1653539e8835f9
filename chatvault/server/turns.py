"""Runs calls on one thread while they are quick, and on more when one is slow.

A search lets go of the interpreter's lock hundreds of times. Searches side by side hand it to and fro at each, and
finish later than they would one after the other. Yet a call that waits, as for a file lock, must hold up no other.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class Turns:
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
