"""What an item says of itself. These structs are the stored format: a field may be added, but none changed."""

from typing import Literal

from msgspec import Struct

from chatvault.model import Conversation, Message

# The file that the source lists, one that the conversation began in, or any other that belongs to it.
Role = Literal["main", "earlier", "side"]


class Chunk(Struct, array_like=True, frozen=True, gc=False):
    """One Zstandard frame."""

    offset: int
    length: int
    size: int  # unpacked
    digest: int  # XXH3-64 of the unpacked bytes


class Member(Struct, omit_defaults=True):
    """The bytes of one original file."""

    path: bytes
    role: Role
    chunks: list[Chunk] = []
    changed_ns: int = 0  # spares comparing the bytes of a file beside a log
    base: int = 0  # packed against this many bytes of its counterpart in the next generation

    @property
    def size(self) -> int:
        return sum(chunk.size for chunk in self.chunks)


class Generation(Struct):
    """A conversation's files between two rewrites."""

    modified_ns: int
    members: list[Member]

    @property
    def main(self) -> Member | None:
        return next((member for member in self.members if member.role == "main"), None)

    @property
    def size(self) -> int:
        return sum(member.size for member in self.members)

    def counterpart(self, other: Member) -> Member | None:
        """The main file stays the main one when it moves."""
        return self.main if other.role == "main" else next((m for m in self.members if m.path == other.path), None)


class Manifest(Struct, omit_defaults=True):
    source: str
    root: bytes
    path: bytes
    conversation: Conversation  # as read in place, with what other files and the disk said of title and project
    generations: list[Generation]  # oldest first
    decoded: list[Chunk] = []  # a `Decoded`, where there is no file that a reader could be given
    lost: list[Chunk] = []  # a `Decoded` of the messages that the newest generation lacks
    loose: int = 0  # bytes appended since the item was last written whole

    @property
    def newest(self) -> Generation:
        return self.generations[-1]

    @property
    def original_size(self) -> int:
        return max(generation.size for generation in self.generations) or sum(chunk.size for chunk in self.decoded)


class Decoded(Struct, omit_defaults=True):
    conversation: Conversation
    messages: list[Message]
    images: dict[int, bytes] = {}  # by the last number of a locator
    places: list[int] = []  # of lost messages: the index of each in the whole conversation
