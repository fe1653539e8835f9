"""`list_memories`. It never waits for the index."""

from chatvault.store.memories import Memory
from chatvault.tools.arguments import Arguments, Count, Index
from chatvault.tools.context import Context
from chatvault.tools.replies import Record, clipped, cut_note, encode, fitted, largest_fitting, past_end_notes


class MemoriesArguments(Arguments, kw_only=True):
    limit: Count | None = None
    offset: Index = 0


class Remembered(Record, kw_only=True):
    id: str
    text: str
    created_at: str | None = None


class MemoriesReply(Record, kw_only=True):
    memories: list[Remembered]
    total: int
    next_offset: int | None = None
    notes: list[str] = []


def list_memories(context: Context, arguments: MemoriesArguments) -> MemoriesReply:
    stored, offset, max_bytes = context.memories.read(), arguments.offset, context.max_bytes
    total, wanted = len(stored.enabled), stored.enabled[offset:][: arguments.limit]

    def reply(shown: list[Memory], *notes: str, characters: int | None = None) -> MemoriesReply:
        end = offset + len(shown)
        return MemoriesReply(
            memories=[
                Remembered(id=memory.id, text=clipped(memory.text, characters), created_at=memory.created_at)
                for memory in shown
            ],
            total=total,
            next_offset=end if end < total else None,
            notes=[*stored.notes, *past_end_notes(offset, total), *notes],
        )

    def page(count: int) -> MemoriesReply:
        return reply(wanted[:count], *([cut_note(count, "memories", offset + count)] if count < len(wanted) else []))

    least = min(1, len(wanted))
    if whole := largest_fitting(page, least, len(wanted), max_bytes):
        return whole
    note = f"The text was cut. max_bytes={len(encode(page(least)))} shows it whole."
    return fitted(lambda characters: reply(wanted[:1], note, characters=characters), 0, max_bytes or 0, max_bytes)
