"""Hashes that say whether two conversations, or two messages, hold the same thing."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import count

from xxhash import xxh3_64_intdigest

EMPTY_CHAIN = bytes(32)
TEXT_BITS = 24
_TEXT_MASK = (1 << TEXT_BITS) - 1


def extend_chain(chain: bytes, role: str, text: bytes, images: Iterable[bytes] = ()) -> bytes:
    """Add one message to a transcript's hash chain. `images` are in Base64."""
    link = sha256(b"%b%b\0%d\0" % (chain, role.encode(), len(text)))
    link.update(text)
    for image in images:
        link.update(sha256(image).digest())
    return link.digest()


def close_chain(chain: bytes, title: str) -> str:
    return "fpc1:" + sha256(chain + title.encode()).hexdigest()


def text_digest(texts: Iterable[bytes], first_index: int = 0, before: int = 0) -> int:
    """Much cheaper than a chain, and like it the same however the messages are split into pieces."""
    return (before + sum(map(xxh3_64_intdigest, texts, count(first_index)))) % (1 << 64)


def record_key(record_id: str) -> int:
    """The upper bits of the origin of each message that came from this record."""
    return xxh3_64_intdigest(record_id.encode()) >> TEXT_BITS


def origin_of(key: int, text: bytes) -> int:
    """Equal for a message and its copies in forked or resumed sessions: same record, same text."""
    return key << TEXT_BITS | xxh3_64_intdigest(text) & _TEXT_MASK
