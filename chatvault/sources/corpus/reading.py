"""Turns a corpus file into the model."""

from base64 import b64decode
from typing import BinaryIO

from xxhash import xxh32_intdigest

from chatvault.errors import Unreadable
from chatvault.model import Conversation, Image, Kind, Message
from chatvault.sources.base import Piece
from chatvault.sources.corpus.document import Document, StoredImage, read_document
from chatvault.sources.corpus.fingerprint import fingerprint_of
from chatvault.sources.corpus.roles import kind_of
from chatvault.sources.text import SUMMARY_CHARS, opening


def read_piece(file: BinaryIO, path: str) -> Piece:
    document, data = read_document(file, path)
    size = len(data)
    del data
    return piece_of(document, size)


def read_image(path: str, image: Image) -> bytes:
    if image.size is None:
        raise Unreadable("the file does not hold this image's bytes")
    try:
        with open(path, "rb") as file:
            document, _ = read_document(file, path)
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None
    index, place, digest = image.locator
    for message in document.messages[index : index + 1]:
        for stored in message.images[place : place + 1]:
            if stored.data_base64 and xxh32_intdigest(stored.data_base64.encode()) == digest:
                return b64decode(stored.data_base64)
    raise Unreadable("the file has changed and no longer holds this image")


def piece_of(document: Document, size: int) -> Piece:
    messages = [
        Message(
            stored.role,
            stored.text,
            kind_of(stored.role),
            images=tuple(_listed(image, index, place) for place, image in enumerate(stored.images))
            if stored.images
            else (),
            formatted_text=stored.formatted_text,
        )
        for index, stored in enumerate(document.messages)
    ]
    prompts = (message.text for message in messages if message.kind is Kind.PROMPT and message.text.strip())
    conversation = Conversation(
        id=document.id,
        platform=document.platform,
        title=document.title,
        updated_at=document.updated_at,
        fingerprint=fingerprint_of(document),
        local_title=document.local_title,
        summary=opening(next(prompts, ""), SUMMARY_CHARS),
        project=document.project,
        as_saved=not document.is_imported,
    )
    return Piece(messages, conversation, size, problems=document.problems)


def _listed(image: StoredImage, index: int, place: int) -> Image:
    if not (data := image.data_base64):
        return Image(image.mime, None)
    return Image(image.mime, len(data) // 4 * 3 - data[-2:].count("="), (index, place, xxh32_intdigest(data.encode())))
