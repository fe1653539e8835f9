"""What a format's reader works with besides its records: the export's other files, and a place for complaints."""

import mimetypes
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterable

from chatvault.errors import Unreadable, quoted
from chatvault.imports.bundle import Bundle, Member
from chatvault.imports.chats import Chat, Part
from chatvault.imports.values import Json, at, text
from chatvault.sources.corpus.roles import ATTACHMENT
from chatvault.sources.images import decode_base64
from chatvault.sources.loose_json import decode_text
from chatvault.sources.timestamps import parse_time
from chatvault.store.importing import Arrival, LazyImage

MAX_IMAGE_BYTES = 32 << 20
MAX_TEXT_FILE_BYTES = 8 << 20
MAX_CONVERSATION_FILE_BYTES = 128 << 20
_ANY_IMAGE = "image/*"
_SIGNATURES = (
    (0, b"\x89PNG", "image/png"),
    (0, b"\xff\xd8\xff", "image/jpeg"),
    (0, b"GIF8", "image/gif"),
    (8, b"WEBP", "image/webp"),
    (4, b"ftypheic", "image/heic"),
    (4, b"ftypavif", "image/avif"),
)


class Reader(ABC):
    """One format, during one import."""

    def __init__(self, bundle: Bundle, warn: Callable[[str], None]) -> None:
        self.bundle, self.warn = bundle, warn
        self._room = MAX_CONVERSATION_FILE_BYTES

    @abstractmethod
    def recognises(self, record: Json) -> bool:
        """Goes by the record's keys, since several products give their files the same name."""

    @abstractmethod
    def read(self, record: Json) -> Iterable[Chat | Arrival]:
        """Raises `Unreadable` with the reason for skipping the record."""

    def finish(self) -> Iterable[Chat]:
        """The conversations that were held back until the end of a file."""
        return ()

    def start_record(self) -> None:
        self._room = MAX_CONVERSATION_FILE_BYTES

    def time(self, value: object) -> int | None:
        written = text(at(value, "$date") or value)
        try:
            return parse_time(written) if written not in ("", "0") else None
        except ValueError:
            self.warn(f"the time {quoted(written, 40)} is not understood, and is left out")
            return None

    def attach(self, part: Part, key: str, name: str = "", mime: str = "", is_image: bool = False) -> list[Part]:
        """Add the file that `key` names, or holds as a `data:` URL. An image joins `part`; any other is returned."""
        mime = mime or mimetypes.guess_type(name)[0] or ""
        body = ""
        try:
            if key.startswith("data:"):
                data = decode_base64(key)
                part.images.append(
                    {"mime": _image_type(data) or key[5:].partition(";")[0], "dataBase64": _base64(data)}
                )
                return []
            if key and (member := self.bundle.find(key)):
                if found := _image_type(member.head(16)):
                    mime = found
                    self._reserve(member, MAX_IMAGE_BYTES)
                    part.images.append({"mime": mime, "dataBase64": LazyImage(member.size, lambda: self._load(member))})
                    return []
                body, name = self._text_in(member), name or member.base_name
                mime, is_image = "", False
        except (Unreadable, ValueError) as error:
            self.warn(f"the file {quoted(name or key, 60)} is left out: {error}")
        if is_image or mime.startswith("image/"):
            part.images.append({"mime": mime if mime.startswith("image/") else _ANY_IMAGE})
            return []
        return [attachment(name or key, body)]

    def _reserve(self, member: Member, limit: int) -> None:
        if member.size > limit:
            raise Unreadable(f"it is over the limit of {limit >> 20} MB")
        if member.size > self._room:
            raise Unreadable(f"the conversation's files are over the limit of {MAX_CONVERSATION_FILE_BYTES >> 20} MB")
        self._room -= member.size

    def _text_in(self, member: Member) -> str:
        head = member.head(1024)
        if head.startswith(b"%PDF") or (b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))):
            raise Unreadable("it is neither an image nor plain text")
        self._reserve(member, MAX_TEXT_FILE_BYTES)
        return decode_text(member.read())

    def _load(self, member: Member) -> str | None:
        try:
            return _base64(member.read())
        except Unreadable as error:
            self.warn(f"the image {quoted(member.base_name)} is left out: {error}")
            return None


def attachment(name: str, body: str) -> Part:
    return Part(ATTACHMENT, "\n\n".join(filter(None, (name, body))))


def _image_type(head: bytes) -> str | None:
    return next((mime for start, signature, mime in _SIGNATURES if head.startswith(signature, start)), None)


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
