"""What `doctor` reports."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, omit_defaults=True):
    level: Literal["ok", "note", "problem"]  # only a problem sets the exit code
    subject: str
    text: str
    fix: str | None = None
