"""`save_conversation` and `save_memory`."""

from typing import Annotated

from msgspec import Struct

from chatvault.errors import VaultError, quoted
from chatvault.search.conversations import Conversations
from chatvault.sources.formats import FORMATS
from chatvault.store.drafts import Draft, DraftImage, DraftMessage
from chatvault.tools.arguments import Arguments, Index, Text, about
from chatvault.tools.context import Context
from chatvault.tools.replies import Record, clipped, encode, fits, fitted

_ANY_FINGERPRINT = "fp2:" + "0" * 64


class GivenImage(Struct, rename="camel", forbid_unknown_fields=True):
    mime: str
    data_base64: Annotated[str, about("Leave out to keep the stored bytes")] | None = None
    size: int | None = None  # as `get_conversation` lists it; ignored


# Forbidding unknown fields also refuses a message that `get_conversation` cut, which would lose its rest.
class GivenMessage(Struct, rename="camel", forbid_unknown_fields=True):
    role: str
    text: str
    formatted_text: str | None = None
    images: list[GivenImage] = []
    index: Index | None = None


class SaveArguments(Arguments, kw_only=True):
    platform: Text
    title: str
    messages: list[GivenMessage]
    id: Annotated[Text, about("The conversation to replace or create; leave out for a new id")] | None = None


class SaveReply(Record, kw_only=True):
    id: str
    fingerprint: str


def save_conversation(context: Context, arguments: SaveArguments) -> SaveReply:
    # Checked first, since an error after the write would hide that it happened.
    if not fits(expected := SaveReply(id=arguments.id or "", fingerprint=_ANY_FINGERPRINT), context.max_bytes):
        raise VaultError(f"max_bytes: expected at least {len(encode(expected))} for this id, got {context.max_bytes}")
    messages = [
        DraftMessage(
            message.role,
            message.text,
            message.formatted_text,
            [DraftImage(image.mime, image.data_base64) for image in message.images],
            message.index,
        )
        for message in arguments.messages
    ]
    if arguments.id is not None:
        _refuse_transcript(context.view, arguments.id)
    saved_id, fingerprint = context.save(Draft(arguments.platform, arguments.title, messages, arguments.id))
    return SaveReply(id=saved_id, fingerprint=fingerprint)


def _refuse_transcript(view: Conversations, conversation_id: str) -> None:
    row = view.find(conversation_id)
    source = _owner_of_new(view, conversation_id) if row is None else view.source(row)
    if source != "corpus":
        raise VaultError(
            f"id: {quoted(conversation_id)} belongs to a {source} transcript, which chatvault only reads. "
            "To save a copy, leave out the id and send each message's role and text."
        )


def _owner_of_new(view: Conversations, conversation_id: str) -> str:
    for source in FORMATS.keys() - {"corpus"}:
        # The prefix alone is enough: the transcript may be unindexed, or its source switched off for now.
        # A bare session id counts too, or the new conversation would take it from the transcript.
        if conversation_id.startswith(f"{source}:") or view.find(f"{source}:{conversation_id}") is not None:
            return source
    return "corpus"


class MemoryArguments(Arguments, kw_only=True):
    text: Text


class MemoryReply(Record, kw_only=True):
    id: str
    text: str
    enabled: bool
    created_at: str
    notes: list[str] = []


def save_memory(context: Context, arguments: MemoryArguments) -> MemoryReply:
    memory = context.memories.add(arguments.text)

    def reply(characters: int) -> MemoryReply:
        notes = ["All of the text was saved; only this reply is cut."] if characters < len(memory.text) else []
        text = clipped(memory.text, characters)
        return MemoryReply(id=memory.id, text=text, enabled=memory.enabled, created_at=memory.created_at, notes=notes)

    return fitted(reply, 0, len(memory.text), context.max_bytes)
