"""Facts about tool calls, as keys in the same index as words. A label stands at its message's first address."""

from chatvault.index.keys import shortened
from chatvault.model import Message


def label(kind: str, value: str = "") -> bytes:
    """No word begins with this byte, so no query can find a label."""
    return shortened(b"\2" + f"{kind}:{value}".encode())


def labels_of(message: Message) -> set[bytes]:
    """The labels of a message that holds a call or a result."""
    return {label("tool", message.call.name)} if message.call else set()
