"""A conversation as a caller hands it in to be saved."""

from base64 import b64encode

from msgspec import Struct
from msgspec.structs import replace

from chatvault.errors import VaultError
from chatvault.sources.images import decode_base64
from chatvault.sources.text import encodable


class DraftImage(Struct, rename="camel"):
    mime: str
    data_base64: str | None = None


class DraftMessage(Struct, rename="camel"):
    role: str
    text: str
    formatted_text: str | None = None
    images: list[DraftImage] = []
    index: int | None = None  # its place in the stored conversation, as get_conversation returned it


class Draft(Struct):
    platform: str
    title: str
    messages: list[DraftMessage]
    id: str | None = None


def checked(draft: Draft) -> Draft:
    """A copy with standard Base64, and with the id that a reader would see. An empty id or image counts as absent."""
    messages = [
        replace(
            message,
            images=[_checked_image(image, f"messages[{index}].images[{n}]") for n, image in enumerate(message.images)],
        )
        for index, message in enumerate(draft.messages)
    ]
    return replace(draft, messages=messages, id=encodable(draft.id) if draft.id else None)


def _checked_image(image: DraftImage, place: str) -> DraftImage:
    written = image.data_base64 or ""
    try:
        return DraftImage(image.mime, b64encode(decode_base64(written)).decode() or None)
    except ValueError:
        raise VaultError(f"{place}.dataBase64: expected Base64 or a data: URL, got {written[:40]!r}") from None
