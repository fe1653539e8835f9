"""`chatvault web`."""

import argparse
import threading
from typing import NoReturn

from chatvault.cli.running import settings_of
from chatvault.cli.terminal import warn
from chatvault.errors import VaultError

# Fixed, because a browser keeps bookmarks and the token by port.
WEB_PORT = 8751
_HOST = "127.0.0.1"


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=WEB_PORT, help="default %(default)s; 0 takes a free one")
    parser.add_argument("--no-open", action="store_true", help="print the link, and start no browser")
    parser.set_defaults(run=_serve)


def _serve(options: argparse.Namespace) -> NoReturn:
    from chatvault.server import hosting, tokens
    from chatvault.web.admission import TICKET_SECONDS, Admission
    from chatvault.web.routes import page_routes

    settings = settings_of(options)
    try:
        listener = hosting.listen(_HOST, options.port)
    except VaultError as error:
        hint = f" If chatvault web runs there already, open http://{_HOST}:{options.port}/"
        raise VaultError(f"{error}{hint if 'in use' in str(error) else ''}") from None
    with listener:
        token, address = tokens.server_token(settings), f"{hosting.url_of(listener)}/"
        admission = Admission(token)
        link = f"{address}#ticket={admission.ticket}"

        def announce(_log: object) -> None:
            print(f"chatvault is at {address} until you press Ctrl-C.")
            print(f"This link signs in one browser, within {TICKET_SECONDS // 60} minutes:\n{link}", flush=True)
            if not options.no_open:
                # Opening waits for some browsers to exit.
                threading.Thread(target=_open, args=(link,), daemon=True).start()

        parts = [page_routes(admission)]
        hosting.serve(settings, listener, tokens.holder_of(token), parts, on_ready=announce, log_requests=False)


def _open(link: str) -> None:
    import webbrowser

    if not webbrowser.open(link):
        warn("No browser could be started. Open the link yourself.")
