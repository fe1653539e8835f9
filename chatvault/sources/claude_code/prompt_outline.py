"""Where each session's lines are in `history.jsonl`. It is cached, or every command would decode the whole file."""

import os
import struct
from contextlib import suppress

from msgspec import Struct, msgpack
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

LINE = struct.Struct("<QQI")  # number, offset, size
_CHECKSUM_BYTES = 8


class Group(Struct, array_like=True, gc=False):
    """The lines of a session or, where they name none, of one project on one day."""

    project: str | None = None  # only of the latter
    size: int = 0
    latest: int = 0
    digest: int = 0
    lines: bytes = b""  # a `LINE` for each


class Outline(Struct, array_like=True):
    mark: tuple[int, int, int]
    offset: int = 0  # how far the file was read
    digest: int = 0  # of the bytes before that
    newlines: int = 0
    groups: dict[str, Group] = {}
    log_starts: dict[bytes, int] = {}  # when transcripts begin; 0 for one without a time


def load_outline(cache_dir: str, history: str) -> Outline | None:
    with suppress(OSError, ValueError), open(_path(cache_dir, history), "rb") as file:
        checksum, body = file.read(_CHECKSUM_BYTES), file.read()
        if xxh3_64_digest(body) == checksum:
            return msgpack.decode(body, type=Outline)
    return None


def save_outline(cache_dir: str, history: str, outline: Outline) -> None:
    """A write that fails, or that another process meets half done, costs only the time to work it out again."""
    body = msgpack.encode(outline)
    with suppress(OSError):
        os.makedirs(cache_dir, 0o700, exist_ok=True)
        with open(_path(cache_dir, history), "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(xxh3_64_digest(body) + body)


def _path(cache_dir: str, history: str) -> str:
    return os.path.join(cache_dir, f"prompts1-{xxh3_64_hexdigest(os.fsencode(history))}.outline")
