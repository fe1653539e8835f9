"""Tells whether a file has changed, and whether it only grew."""

import os
import sys
from typing import BinaryIO

from xxhash import xxh3_64

from chatvault.index.entries import key_for
from chatvault.sources.base import Stat

# File systems keep times as coarse as two seconds, so a file this young can change again without its stamp showing it.
UNSETTLED_NS = 2_000_000_000
_HEAD_BYTES = 4 << 10
_TAIL_BYTES = 32 << 10


def inode_of(stat: Stat) -> int:
    # A Windows directory listing leaves the inode out, and it must agree with `fstat`.
    return 0 if os.name == "nt" else stat.st_ino % (1 << 63)


def stamp_of(stat: Stat) -> int:
    # The change time gives away a rewrite that restored the mtime, as sync tools do.
    return key_for(b"%d %d %d %d" % (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, inode_of(stat)))


def is_young(stat: Stat, now_ns: int) -> bool:
    return abs(now_ns - stat.st_mtime_ns) < UNSETTLED_NS


def content_check(file: BinaryIO, size: int, is_log: bool) -> int:
    """A hash of a whole file. For a log, which is never read twice, of the two ends of its first `size` bytes."""
    digest = xxh3_64()
    spans = [(0, size if is_log else sys.maxsize)]
    if is_log and size > _HEAD_BYTES + _TAIL_BYTES:
        spans = [(0, _HEAD_BYTES), (size - _TAIL_BYTES, size)]
    for start, end in spans:
        file.seek(start)
        while start < end and (data := file.read(min(end - start, 1 << 20))):
            digest.update(data)
            start += len(data)
    file.seek(0)
    return key_for(digest.digest())
