"""Why a request is turned away, in the form that an MCP client shows to its user."""

from starlette.responses import JSONResponse

_INVALID_REQUEST = -32600
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Refusal(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        """`reason` is a fixed word for logs and metrics. Only the client sees the message."""
        super().__init__(message)
        self.status, self.reason = status, reason

    def response(self) -> JSONResponse:
        error = {"code": _INVALID_REQUEST, "message": str(self).encode(errors="replace").decode()}
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, self.status, _HEADERS.get(self.status))
