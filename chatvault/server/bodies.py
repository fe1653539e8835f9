"""Reads a request's body within bounds, before any parser sees it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from starlette.requests import Request

from chatvault.server.refusals import Refusal

MAX_BYTES = 64 << 20
MAX_HELD_BYTES = 256 << 20  # by all requests together
MAX_DEPTH = 64
MAX_VALUES = 2_000_000  # three bytes of JSON can become an object of sixty
MAX_SECONDS = 120.0
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_SMALL_BYTES = 1 << 16


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, request: Request, max_bytes: int) -> AsyncIterator[bytes]:
        """The body counts as held until the block ends."""
        # No other site's page can send this type without asking first, and the server never agrees.
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if request.method == "POST" and kind != "application/json":
            raise Refusal(415, "type", "The request must have Content-Type: application/json.")
        _require_size(int(request.headers.get("content-length", 0)), max_bytes)
        chunks, size = [], 0
        try:
            with anyio.move_on_after(MAX_SECONDS) as timer:
                async for chunk in request.stream():
                    size += len(chunk)
                    self._held += len(chunk)
                    _require_size(size, max_bytes)
                    if self._held > MAX_HELD_BYTES:
                        raise Refusal(503, "busy", "The server holds too many large requests. Try again shortly.")
                    chunks.append(chunk)
            if timer.cancelled_caught:
                raise Refusal(408, "slow", f"The request did not arrive within {MAX_SECONDS:g} s.")
            body = b"".join(chunks)
            chunks.clear()
            if size > _SMALL_BYTES or body.count(b"[") + body.count(b"{") > MAX_DEPTH:
                await anyio.to_thread.run_sync(_require_plain_shape, body)
            yield body
        finally:
            self._held -= size


def _require_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Refusal(413, "size", f"The request is larger than {max_bytes:,} bytes.")


def _require_plain_shape(body: bytes) -> None:
    import numpy as np

    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    marks = marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]  # those outside strings
    opens, closes = (marks == ord("[")) | (marks == ord("{")), (marks == ord("]")) | (marks == ord("}"))
    if len(marks) - np.count_nonzero(closes) > MAX_VALUES:
        raise Refusal(413, "size", f"The request's JSON has more than {MAX_VALUES:,} values.")
    steps = (opens.view(np.int8) - closes.view(np.int8))[: 2 * MAX_VALUES]
    if steps.cumsum().max(initial=0) > MAX_DEPTH:
        raise Refusal(400, "nesting", f"The request's JSON is nested more than {MAX_DEPTH} levels deep.")
