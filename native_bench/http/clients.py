"""MCP clients over bare sockets. They share the server's cores, and the SDK's client costs more than a search."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

import msgspec

MODERN, HANDSHAKE = "2026-07-28", "2025-11-25"
_TOOL = "search_conversations"
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_ENVELOPE = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
_TIMEOUT_SECONDS = 60


class Failure(Exception):
    """A call that brought no result."""


class Client:
    def __init__(self, port: int, token: str, revision: str) -> None:
        self._port, self._meta = port, {"_meta": _ENVELOPE} if revision == MODERN else {}
        self._head = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {revision}\r\nMcp-Method: tools/call\r\nMcp-Name: {_TOOL}\r\n"
        ).encode()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def search(self, arguments: Mapping[str, object]) -> dict[str, Any]:
        params = {"name": _TOOL, "arguments": arguments, **self._meta}
        body = msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                reply = msgspec.json.decode(await self._post(body))
        except (OSError, EOFError, msgspec.DecodeError) as error:
            self.close()
            raise Failure(repr(error)) from None
        if "result" not in reply or reply["result"].get("isError"):
            raise Failure(f"{reply!r:.300}")
        return msgspec.json.decode(reply["result"]["content"][0]["text"])

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None

    async def _post(self, body: bytes) -> bytes:
        reader, writer = self._streams = self._streams or await asyncio.open_connection("127.0.0.1", self._port)
        writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (self._head, len(body), body))
        length = _LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
        return await reader.readexactly(int(length[1]) if length else 0)
