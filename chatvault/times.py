"""Conversions between milliseconds since the epoch and ISO 8601."""

import time
from datetime import UTC, datetime, timedelta

DAY_MS = 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def to_ms(moment: datetime) -> int:
    """A time without an offset counts as UTC."""
    since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    return since.days * DAY_MS + since.seconds * 1000 + since.microseconds // 1000  # dividing timedeltas is slow


def from_ms(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND


def to_iso(ms: int) -> str:
    return from_ms(ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")
