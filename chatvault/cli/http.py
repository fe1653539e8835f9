"""The servers that listen on a port."""

import argparse
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from msgspec.structs import replace

from chatvault.callers import OWNER, Caller
from chatvault.cli.running import settings_of
from chatvault.config import Settings
from chatvault.errors import UsageError

if TYPE_CHECKING:
    from socket import socket

    from chatvault.server.guard import Routes
    from chatvault.server.logs import Log
    from chatvault.server.tokens import Identify

SERVE_PORT = 8750
RECORDER_PORT = 8000  # where Chat History Recorder listened


def define_serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default %(default)s)")
    _add_port(parser, SERVE_PORT)
    parser.add_argument("--no-token", action="store_true", help="let in every program on this machine; loopback only")
    parser.set_defaults(run=_serve)


def define_sse(parser: argparse.ArgumentParser) -> None:
    _add_port(parser, RECORDER_PORT)
    parser.set_defaults(run=_serve_recorder)


def _add_port(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument("--port", type=int, default=default, help="default %(default)s; 0 takes a free one")


def _serve(options: argparse.Namespace) -> NoReturn:
    from chatvault.server import hosting, tokens

    settings = settings_of(options)
    is_team = settings.opensearch_url is not None
    if is_team and options.no_token:
        raise UsageError("--no-token is refused: a team's vault tells people apart by their personal tokens.")
    with hosting.listen(options.host, options.port) as listener:
        if ":" not in options.host:  # an IPv6 address needs no permission
            settings = replace(settings, allowed_hosts=(*settings.allowed_hosts, options.host))
        identify = _anyone_on_loopback(listener) if options.no_token else _identify(settings)
        from chatvault.server.sse import sse_routes
        from chatvault.server.streamable import streamable_routes
        from chatvault.web.routes import page_routes

        def name_token(log: "Log") -> None:
            if is_team and settings.token:
                log.event("token", "warning", advice="CHATVAULT_TOKEN is ignored: only personal tokens are taken.")
            elif not (is_team or options.no_token or settings.token):
                log.event("token", file=tokens.token_file())

        parts: list[Routes | hosting.Part] = [streamable_routes, sse_routes, page_routes()]
        if is_team:
            from chatvault.server.team import push_routes

            parts.append(push_routes())
        hosting.serve(settings, listener, identify, parts, on_ready=name_token)


def _identify(settings: Settings) -> "Identify":
    from chatvault.server import tokens

    if settings.opensearch_url is not None:
        from chatvault.server.team import people_of

        return people_of(settings)
    return tokens.holder_of(tokens.server_token(settings))


def _anyone_on_loopback(listener: "socket") -> "Identify":
    from chatvault.server import hosts, tokens

    if not hosts.is_loopback(address := listener.getsockname()[0]):
        raise UsageError(f"--no-token works only on loopback, and other machines can reach {address}.")
    return tokens.anyone_as(Caller(is_remote=True))


def _serve_recorder(options: argparse.Namespace) -> NoReturn:
    from chatvault.server import hosting, tokens

    settings = settings_of(options)
    # Old clients record in any project and have no setting that lists them, so they are confined only once one does.
    caller = Caller(is_remote=True) if settings.recorder_folders else OWNER

    def warn_if_unconfined(log: "Log") -> None:
        if not caller.is_remote:
            advice = "Any program on this machine can record in any folder. CHATVAULT_RECORDER_FOLDERS limits that."
            log.event("unconfined", "warning", advice=advice)

    with hosting.listen("127.0.0.1", options.port) as listener:
        from chatvault.server.sse import sse_routes

        routes = partial(sse_routes, recorder_only=True)
        hosting.serve(settings, listener, tokens.anyone_as(caller), [routes], on_ready=warn_if_unconfined)
