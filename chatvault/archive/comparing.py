"""Tells how a conversation's files differ from the newest generation of its item."""

import os
from enum import Enum, auto
from typing import BinaryIO

from xxhash import xxh3_64_intdigest

from chatvault.archive.items import CHUNK_BYTES
from chatvault.archive.manifest import Manifest, Member
from chatvault.archive.originals import Original, originals_of
from chatvault.sources.base import Source

# Of a larger log that has grown only the two ends are compared, or each turn would read all of it.
_COMPARED_BYTES = 32 << 20


class Change(Enum):
    NONE = auto()
    GROWN = auto()
    REWRITTEN = auto()


def compare(member: Member, file: BinaryIO, thorough: bool = False) -> Change:
    size, archived = file.seek(0, os.SEEK_END), member.size
    if size < archived:
        return Change.REWRITTEN
    is_sampled = size > archived > _COMPARED_BYTES and not thorough
    start = 0
    for chunk in member.chunks:
        if not is_sampled or start == 0 or start + chunk.size > archived - CHUNK_BYTES:
            file.seek(start)
            if xxh3_64_intdigest(file.read(chunk.size)) != chunk.digest:
                return Change.REWRITTEN
        start += chunk.size
    return Change.GROWN if size > archived else Change.NONE


def changed_ns(original: Original) -> int:
    stat = os.stat(original.path)
    return max(stat.st_mtime_ns, stat.st_ctime_ns)


def change_of(member: Member, original: Original, beside_log: bool = False) -> Change:
    if beside_log and (member.changed_ns, member.size) == (changed_ns(original), os.path.getsize(original.path)):
        return Change.NONE
    with original.open() as file:
        return compare(member, file)


def has_only_grown(source: Source, path: str, manifest: Manifest) -> bool:
    originals = {os.fsencode(found.path): found for found in originals_of(source, path, manifest.conversation)}
    members = [member for member in manifest.newest.members if member.role != "side" or not source.appends]
    return not (manifest.decoded or manifest.lost) and all(
        member.path in originals and change_of(member, originals[member.path]) is not Change.REWRITTEN
        for member in members
    )
