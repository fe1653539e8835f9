"""Bounds the connections themselves, which the guard never sees until a whole request head has come."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

from chatvault.server.refusals import Refusal

MAX_CONNECTIONS = 768  # the usual limit is 1,024 open files, and the index needs some
KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's, or it would send into connections that are closing


class Connection(H11Protocol):
    """Uvicorn closes one that is silent after a reply, but not one that never asks, or never finishes asking."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > MAX_CONNECTIONS:
            message = f"The server already has {MAX_CONNECTIONS} open connections. Try again shortly."
            response = Refusal(503, "busy", message).response()
            head = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
            transport.write(
                b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n%s\r\n%s" % (head, response.body)
            )
            transport.close()
        self._await_request()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._deadline:
            self._deadline.cancel()

    def _await_request(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(KEEP_ALIVE_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()
