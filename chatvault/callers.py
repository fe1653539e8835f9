"""Who is asking."""

from typing import NamedTuple


class Caller(NamedTuple):
    is_remote: bool = False  # the call came over HTTP
    person: str | None = None  # whose token it bore, on a team's server


OWNER = Caller()
