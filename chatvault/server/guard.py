"""The one door of every HTTP server: each request is checked, bounded, counted and logged here."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Match, Mount, Route
from starlette.types import Message, Receive, Scope, Send

from chatvault.callers import Caller
from chatvault.errors import VaultError
from chatvault.server.bodies import MAX_BYTES, Bodies
from chatvault.server.calls import Calls
from chatvault.server.deputies import Deputies
from chatvault.server.hosts import Hosts
from chatvault.server.logs import Log
from chatvault.server.metrics import Metrics
from chatvault.server.refusals import Refusal
from chatvault.server.tokens import Identify
from chatvault.server.visits import SCOPE_KEY, Visit

MAX_REQUESTS = 256
MAX_STREAMS = 128
_MAX_PUBLIC_REQUESTS = 16
_MAX_PUBLIC_BYTES = 4096
_CLIENT_LEFT = 499


class Routes(NamedTuple):
    private: Sequence[Route | Mount] = ()
    public: Sequence[Route | Mount] = ()  # need no token, and hold nothing of the vault
    streams: Sequence[Route] = ()  # private, and open for as long as the client likes


class _Places:
    def __init__(self, count: int, what: str) -> None:
        self._count, self._what, self.taken = count, what, 0

    @contextmanager
    def one(self) -> Iterator[None]:
        if self.taken >= self._count:
            raise Refusal(503, "busy", f"The server already has {self._count} open {self._what}. Try again shortly.")
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


class Guard:
    def __init__(self, identify: Identify, calls: Calls, metrics: Metrics, log: Log) -> None:
        self._identify, self._calls, self._metrics = identify, calls, metrics
        self._log, self._deputies = log, Deputies(calls.settings)
        metrics.deputies.set_function(lambda: self._deputies.ready)
        self._hosts, self._bodies = Hosts(calls.settings.allowed_hosts), Bodies()
        self._requests, self._streams = _Places(MAX_REQUESTS, "requests"), _Places(MAX_STREAMS, "streams")
        self._strangers = _Places(_MAX_PUBLIC_REQUESTS, "requests without a token")
        metrics.open_requests.set_function(lambda: self._requests.taken)
        metrics.open_streams.set_function(lambda: self._streams.taken)
        self._routes: list[tuple[Route | Mount, _Places]] = []

    def add(self, routes: Routes) -> None:
        self._routes += [(route, self._requests) for route in routes.private]
        self._routes += [(route, self._streams) for route in routes.streams]
        self._routes += [(route, self._strangers) for route in routes.public]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[SCOPE_KEY] = visit = Visit(self._calls, self._deputies)
        began = time.perf_counter()

        async def send_noting_status(message: Message) -> None:
            if message["type"] == "http.response.start":
                visit.status = message["status"]
            await send(message)

        try:
            await self._admit(Request(scope, receive), visit, send_noting_status)
        except ClientDisconnect:
            visit.status = _CLIENT_LEFT
        except Exception as error:
            refusal = self._refusal_for(error)
            visit.refusal = refusal.reason
            if not visit.status:
                await refusal.response()(scope, receive, send_noting_status)
        finally:
            self._record(visit, scope, time.perf_counter() - began)

    async def _admit(self, request: Request, visit: Visit, send: Send) -> None:
        scope, headers = request.scope, request.headers
        self._hosts.check(headers.getlist("host"), headers.getlist("origin"), (scope.get("server") or [None])[0])
        route, places = self._route(scope)
        visit.route = route.path or "/"
        is_public = places is self._strangers
        if is_public and request.method in ("GET", "HEAD"):  # a health probe is answered however busy the server is
            await route.handle(scope, request.receive, send)
            return
        with places.one():
            if not is_public:
                visit.caller = await self._caller(headers.get("authorization", ""))
            async with self._bodies.read(request, _MAX_PUBLIC_BYTES if is_public else MAX_BYTES) as body:
                await route.handle(scope, _replaying(body, request.receive), send)

    def _route(self, scope: Scope) -> tuple[Route | Mount, _Places]:
        """The route that is checked is the one that runs, so no second router can disagree about a path."""
        for wanted in (Match.FULL, Match.PARTIAL):  # the latter has the path but not the method, and says so
            for route, places in self._routes:
                match, found = route.matches(scope)
                if match is wanted:
                    scope.update(found)
                    return route, places
        raise Refusal(404, "route", "Nothing is served at this address.")

    async def _caller(self, authorization: str) -> Caller:
        scheme, _, token = authorization.partition(" ")
        try:
            caller = await self._identify(token.strip() if scheme.lower() == "bearer" else "")
        except VaultError as error:
            self._log.failure(error)  # its text is not for a stranger
            raise Refusal(503, "token_check", "The token cannot be checked now. Try again shortly.") from None
        if caller is None:
            raise Refusal(401, "token", "The token is missing or wrong. Send the header Authorization: Bearer TOKEN.")
        return caller

    def _refusal_for(self, error: Exception) -> Refusal:
        if isinstance(error, Refusal):
            return error
        if isinstance(error, HTTPException):
            return Refusal(error.status_code, "route", error.detail)
        if isinstance(error, VaultError):
            return Refusal(400, "input", str(error))
        self._log.failure(error)
        return Refusal(500, "bug", "The request failed, which is a bug in chatvault. The server's log has the place.")

    def _record(self, visit: Visit, scope: Scope, seconds: float) -> None:
        self._metrics.count(visit, seconds)
        if visit.status < 400 and visit.route in ("/healthz", "/metrics"):
            return  # probes would drown the rest
        self._log.event(
            "request",
            route=visit.route,
            status=visit.status,
            ms=round(seconds * 1000, 1),
            client=(scope.get("client") or [None])[0],
            person=visit.caller and visit.caller.person,
            tool=visit.tool,
            outcome=visit.outcome,
            refusal=visit.refusal,
        )


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [body]

    async def replay() -> Message:
        return {"type": "http.request", "body": unread.pop()} if unread else await receive()

    return replay
