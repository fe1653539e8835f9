"""Runs tools on a few threads. The index, and numpy with it, is loaded on first use and never on the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from chatvault.config import Settings

if TYPE_CHECKING:
    from chatvault.service import Service

_Result = TypeVar("_Result")
# How long after indexing begins a request still waits for it, before answering from the part that is done.
_PATIENCE_SECONDS = 2.5
_PARALLEL_CALLS = 8


class Calls:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._service: Service | None = None
        self._opening = threading.Lock()
        # Its own, so that slow calls cannot use up the threads that read and write the standard streams.
        self._threads = ThreadPoolExecutor(_PARALLEL_CALLS, "chatvault-call")

    def open(self) -> "Service":
        """Blocks. The first call starts indexing."""
        with self._opening:
            if self._service is None:
                from chatvault.service import Service

                self._service = Service(self.settings, max_bytes=self.settings.max_bytes, patience=_PATIENCE_SECONDS)
                self._service.warm_up()
            return self._service

    async def run(self, work: Callable[["Service"], _Result]) -> _Result:
        """Once cancelled, work that still waits is dropped, and work that has begun keeps its thread to its end."""
        return await asyncio.wrap_future(self._threads.submit(lambda: work(self.open())))

    def finish(self) -> None:
        """Wait for the calls whose clients have left."""
        self._threads.shutdown()

    def close(self) -> None:
        if self._service:
            self._service.close(finish_merging=False)
