"""Lets in the browser of the person who ran `chatvault web`.

The link carries a ticket that works once, so what stays of it in a history or a terminal is worthless. It buys the
token, and a review key. Models' clients hold the token too, but the key is in no file: it tells the person from them.
"""

import hmac
import secrets
import time

TICKET_SECONDS = 600


class Admission:
    def __init__(self, token: str) -> None:
        self.ticket = secrets.token_urlsafe(24)
        self._token, self._review_key = token, secrets.token_urlsafe(24)
        self._expires = time.time() + TICKET_SECONDS
        self._is_used = False

    def redeem(self, ticket: str) -> dict[str, str] | None:
        if self._is_used or time.time() > self._expires or not _same(ticket, self.ticket):
            return None
        self._is_used = True
        return {"token": self._token, "reviewKey": self._review_key}

    def is_person(self, review_key: str) -> bool:
        return _same(review_key, self._review_key)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
