"""An MCP server that does nothing. Its handshake is the least that any server on this SDK can take."""

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def serve() -> None:
    server = Server("empty")
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(serve)
