"""Runs tools on a few threads. The index, and numpy with it, is loaded on first use and never on the event loop."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

from chatvault.config import Settings
from chatvault.server.turns import Turns

if TYPE_CHECKING:
    from chatvault.service import Service

_Result = TypeVar("_Result")
# How long after indexing begins a request still waits for it, before answering from the part that is done.
PATIENCE_SECONDS = 2.5
_PARALLEL_CALLS = 8
_TURN_SECONDS = 0.1


class Calls:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._service: Service | None = None
        self._opening = threading.Lock()
        # Its own, so that slow calls cannot use up the threads that read and write the standard streams.
        # Calls to a cluster mostly wait, so they gain nothing by taking turns.
        self._threads = Turns(_PARALLEL_CALLS, 0 if settings.opensearch_url else _TURN_SECONDS)

    def open(self) -> "Service":
        """Blocks. The first call starts indexing."""
        with self._opening:
            if self._service is None:
                from chatvault.service import Service

                self._service = Service(self.settings, max_bytes=self.settings.max_bytes, patience=PATIENCE_SECONDS)
                self._service.warm_up()
            return self._service

    async def run(self, work: Callable[["Service"], _Result]) -> _Result:
        """Once cancelled, work that still waits is dropped, and work that has begun keeps its thread to its end."""
        return await asyncio.wrap_future(self._threads.submit(partial(self._run, work, perf_counter())))

    def _run(self, work: Callable[["Service"], _Result], arrived: float) -> _Result:
        service = self.open()
        from chatvault.ingest.keeper import arrival

        arrival.set(arrived)
        return work(service)

    def finish(self) -> None:
        """Wait for the calls whose clients have left."""
        self._threads.finish()

    def close(self) -> None:
        if self._service:
            self._service.close(finish_merging=False)
