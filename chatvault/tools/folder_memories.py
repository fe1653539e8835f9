"""The memories of a vault on one machine, in `memories.json`."""

from collections.abc import Iterable

from chatvault.store import memories
from chatvault.store.memories import Memories, Memory, NewMemory


class FolderMemories:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def read(self) -> Memories:
        return memories.read_memories(self._folder)

    def add(self, text: str) -> NewMemory:
        return memories.add_memory(self._folder, text)

    def set_enabled(self, prefixes: Iterable[str], enabled: bool) -> list[Memory]:
        return (memories.enable_memories if enabled else memories.disable_memories)(self._folder, prefixes)

    def edit(self, prefix: str, text: str) -> Memory:
        return memories.edit_memory(self._folder, prefix, text)

    def delete(self, prefixes: Iterable[str]) -> list[Memory]:
        return memories.delete_memories(self._folder, prefixes)
