"""Part of a message, cut between characters, with the offsets that lead to the rest."""

from chatvault.model import Message
from chatvault.search.screen import StoredMessage
from chatvault.tools.replies import Record


class Excerpt(Record, kw_only=True):
    message_index: int
    role: str
    tool: str | None = None
    text: str
    text_offset: int = 0
    truncated: bool = False
    next_text_offset: int | None = None


def excerpt_of(stored: StoredMessage, start: int, size: int | None) -> Excerpt:
    text, end = whole_characters(stored.read(start, None if size is None else start + size + 4), size)
    cut = start + end < stored.size
    return Excerpt(
        message_index=stored.index,
        role=stored.message.role,
        tool=tool_name(stored.message),
        text=text,
        text_offset=start,
        truncated=cut,
        next_text_offset=start + end if cut else None,
    )


def whole_characters(data: bytes, size: int | None) -> tuple[str, int]:
    """The characters that end within `size` bytes, and how many bytes that uses up."""
    end = len(data) if size is None else min(size, len(data))
    while 0 < end < len(data) and data[end] & 0xC0 == 0x80:
        end -= 1
    return data[:end].decode(errors="ignore"), end


def tool_name(message: Message) -> str | None:
    use = message.call or message.result
    return use.name or None if use else None
