"""What a route knows of the request that the guard let in, and how it runs a tool for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from starlette.requests import HTTPConnection

from chatvault.callers import Caller
from chatvault.errors import UnknownTool, VaultError
from chatvault.server.calls import Calls

if TYPE_CHECKING:
    from chatvault.service import Service

_Result = TypeVar("_Result")
SCOPE_KEY = "chatvault.visit"


@dataclass(slots=True)
class Visit:
    """Its texts go to logs and metrics, so none may be chosen by a client."""

    calls: Calls
    route: str = "other"
    status: int = 0
    caller: Caller | None = None  # None on a route that needs no token
    refusal: str | None = None
    tool: str | None = None
    outcome: str | None = None


def visit_of(request: HTTPConnection) -> Visit:
    visit: Visit = request.scope[SCOPE_KEY]
    return visit


def caller_of(request: HTTPConnection) -> Caller:
    if (caller := visit_of(request).caller) is None:
        raise LookupError("a route that needs no token has no caller")
    return caller


async def run_tool(request: HTTPConnection, name: str, arguments: Mapping[str, object]) -> object:
    """The tool's result struct, for the request's caller."""
    return await run_with_service(request, name, lambda service, caller: service.run(name, arguments, caller))


async def run_with_service(request: HTTPConnection, name: str, work: Callable[["Service", Caller], _Result]) -> _Result:
    """Blocking work on the tools' threads, logged and counted as the tool `name`."""
    visit, caller = visit_of(request), caller_of(request)
    visit.tool, visit.outcome = name, "cancelled"
    try:
        result = await visit.calls.run(lambda service: work(service, caller))
    except Exception as error:
        visit.outcome = "error" if isinstance(error, VaultError) else "bug"
        if isinstance(error, UnknownTool):
            visit.tool = "unknown"
        raise
    visit.outcome = "ok"
    return result
