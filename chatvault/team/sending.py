"""Brings a server's copy of one conversation up to date, in requests of a bounded size."""

from collections.abc import Callable, Iterator
from itertools import islice

from msgspec import Struct

from chatvault.opensearch.records import Progress, Visibility, digest_of
from chatvault.team.client import Rejected
from chatvault.team.outgoing import Item, Outgoing
from chatvault.team.protocol import MAX_PART_MESSAGES, Copy, Part, Written, seal_of

PART_BYTES = 2 << 20  # a larger message goes alone
_ATTEMPTS = 3


class Sent(Struct):
    copy: Copy | None
    is_changed: bool = False
    title: str = ""  # masked
    messages: int = 0
    images: int = 0
    size: int = 0
    masked: int = 0  # messages


def send(
    outgoing: Outgoing, copy: Copy | None, visibility: Visibility, write: Callable[[Part], Written] | None
) -> Sent:
    """Without `write`, only count what would go."""
    for _ in range(_ATTEMPTS):
        sent, after = Sent(copy), _common_start(outgoing, copy)
        is_whole = copy and after == copy.published and after.count == outgoing.count
        if copy and is_whole and not copy.staged and copy.seal == seal_of(outgoing.heading(after.digest)):
            return sent
        sent.is_changed, sent.masked = True, -sum(index < after.count for index in outgoing.masked)
        digest = after.digest
        for items, is_last in _parts(outgoing.items(after.count)):
            messages, pictures = [item.message for item in items], [own for item in items for own in item.pictures]
            digest = digest_of(messages, digest)
            # The fingerprint of the whole must wait until it is known whether the rest holds a secret.
            heading = outgoing.heading(digest if is_last else "")
            if write:
                part = Part(heading, outgoing.source, visibility, after, is_last, messages, pictures, outgoing.path)
                written = write(part)
                sent.copy = copy = written.copy
                reached = copy and (copy.published if is_last else copy.staged)
                if not (written.is_accepted and reached):
                    break
                after = reached
            sent.messages, sent.images = sent.messages + len(messages), sent.images + len(pictures)
            sent.size += sum(item.size for item in items)
        else:
            sent.title, sent.masked = heading.local_title or heading.title, sent.masked + len(outgoing.masked)
            return sent
    raise Rejected("It keeps changing on the server. Is another machine pushing it?")


def _common_start(outgoing: Outgoing, copy: Copy | None) -> Progress:
    """The most messages that the server has as they are here. Only hashes tell a grown log from a rewritten one."""
    held = [own for own in (copy.published, copy.staged) if own and own.count <= outgoing.count] if copy else []
    common = reached = Progress()
    items = outgoing.items(0)
    for progress in sorted(held, key=lambda own: own.count):
        messages = (item.message for item in islice(items, progress.count - reached.count))
        reached = Progress(progress.count, digest_of(messages, reached.digest))
        common = reached if reached == progress else common
    return common


def _parts(items: Iterator[Item]) -> Iterator[tuple[list[Item], bool]]:
    part: list[Item] = []
    size = 0
    for item in items:
        if part and (size + item.size > PART_BYTES or len(part) == MAX_PART_MESSAGES):
            yield part, False
            part, size = [], 0
        part.append(item)
        size += item.size
    yield part, True
