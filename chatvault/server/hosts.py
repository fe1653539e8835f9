"""Checks Host and Origin, so that a web page cannot reach the server through its visitor's browser."""

import ipaddress
import re
from collections.abc import Iterable

from chatvault.errors import VaultError, quoted
from chatvault.server.refusals import Refusal

_AUTHORITY = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+?)\.?)(?::[0-9]{1,5})?")
_ADVICE = "If that name is right, add it to CHATVAULT_ALLOWED_HOSTS on the server."


def is_loopback(name: str) -> bool:
    if name in ("localhost", "127.0.0.1"):
        return True
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


class Hosts:
    def __init__(self, allowed: Iterable[str]) -> None:
        self._allowed = set()
        for entry in allowed:
            if not (name := _name_in(entry) or _name_in(f"[{entry}]")):
                raise VaultError(f"allowed_hosts: expected names such as vault.example.org, got {quoted(entry)}")
            self._allowed.add(name)

    def check(self, hosts: list[str], origins: list[str], own_address: str | None) -> None:
        """`own_address` is where the connection arrived. No DNS record can rebind that, and health probes use it."""
        if len(hosts) != 1 or not self._allows(hosts[0], own_address):
            raise Refusal(421, "host", f"The host {quoted(', '.join(hosts))} is refused. {_ADVICE}")
        for origin in origins:
            scheme, _, authority = origin.partition("://")
            if scheme not in ("http", "https") or not self._allows(authority, own_address):
                raise Refusal(403, "origin", f"Requests from pages at {quoted(origin)} are refused. {_ADVICE}")

    def _allows(self, authority: str, own_address: str | None) -> bool:
        name = _name_in(authority)
        return name is not None and (name == own_address or name in self._allowed or is_loopback(name))


def _name_in(authority: str) -> str | None:
    found = _AUTHORITY.fullmatch(authority.lower())
    return found["address"] or found["name"] if found else None
