"""`list_memories` and `review_memory`."""

from typing import Literal

from chatvault.errors import VaultError
from chatvault.store.memories import Memory
from chatvault.tools.arguments import Arguments, Text
from chatvault.tools.context import Context
from chatvault.tools.replies import Record

_NOT_THE_PERSON = (
    "The token alone cannot change a memory, because models' clients hold it too. "
    "Open this page with the link of “chatvault web”, or use “chatvault memory”."
)


class MemoriesReply(Record, kw_only=True):
    memories: list[Memory]
    refusal: str | None = None  # why the caller cannot change them
    notes: list[str]


class ReviewArguments(Arguments, kw_only=True):
    id: Text
    action: Literal["enable", "disable", "edit", "delete"]
    seen: str  # the text that the person read
    text: str = ""  # of an edit


def list_memories(context: Context, arguments: Arguments) -> MemoriesReply:
    found = context.memories.read()
    return MemoriesReply(memories=found.memories, refusal=_refusal(context), notes=found.notes)


def review_memory(context: Context, arguments: ReviewArguments) -> Memory:
    if refusal := _refusal(context):
        raise VaultError(refusal)
    store, name = context.memories, arguments.id
    if (name, arguments.seen) not in ((memory.id, memory.text) for memory in store.read().memories):
        raise VaultError("This memory has been changed or deleted since it was shown. Reload the page.")
    if arguments.action == "edit":
        return store.edit(name, arguments.text)
    if arguments.action == "delete":
        return store.delete([name])[0]
    return store.set_enabled([name], arguments.action == "enable")[0]


def _refusal(context: Context) -> str | None:
    try:
        context.settings.require_writable("Changing a memory")
    except VaultError as error:
        return str(error)
    return _NOT_THE_PERSON if context.caller.is_remote else None
