"""`save_conversation` and `save_memory`."""

import re
from typing import Annotated

from msgspec import Struct

from chatvault.errors import VaultError, quoted
from chatvault.search.view import View
from chatvault.sources.formats import FORMATS
from chatvault.store import corpus
from chatvault.store.memories import add_memory
from chatvault.tools.arguments import Arguments, Index, Text, about
from chatvault.tools.context import Context
from chatvault.tools.replies import Record, clipped, encode, fits, fitted

_NUMBERED_ID = re.compile(r"chatvault:([0-9]{1,30})")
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
        corpus.DraftMessage(
            message.role,
            message.text,
            message.formatted_text,
            [corpus.DraftImage(image.mime, image.data_base64) for image in message.images],
            message.index,
        )
        for message in arguments.messages
    ]
    draft = corpus.Draft(arguments.platform, arguments.title, messages, arguments.id)
    saved = corpus.save_conversation(context.settings.corpus_dir, draft, _known(context, arguments.id))
    context.keeper.wrote(context.keeper.sources.corpus, saved.path)
    return SaveReply(id=saved.id, fingerprint=saved.fingerprint)


def _known(context: Context, conversation_id: str | None) -> corpus.Known:
    view = context.view
    unindexed = (
        []
        if context.standing.coverage is None
        else context.keeper.unindexed(context.keeper.sources.corpus, view.snapshot)
    )
    if conversation_id is None:
        numbers = (
            int(numbered[1])
            for other in view.ids()
            if "chatvault:" in other and (numbered := _NUMBERED_ID.fullmatch(other))
        )
        return corpus.Known(None, max(numbers, default=0), unindexed)
    row = view.find(conversation_id)
    source = _owner_of_new(view, conversation_id) if row is None else view.entry(row).source
    if source != "corpus":
        raise VaultError(
            f"id: {quoted(conversation_id)} belongs to a {source} transcript, which chatvault only reads. "
            "To save a copy, leave out the id and send each message's role and text."
        )
    return corpus.Known(None if row is None else view.path(row), 0, unindexed)


def _owner_of_new(view: View, conversation_id: str) -> str:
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
    memory = add_memory(context.settings.corpus_dir, arguments.text)

    def reply(characters: int) -> MemoryReply:
        notes = ["All of the text was saved; only this reply is cut."] if characters < len(memory.text) else []
        text = clipped(memory.text, characters)
        return MemoryReply(id=memory.id, text=text, enabled=memory.enabled, created_at=memory.created_at, notes=notes)

    return fitted(reply, 0, len(memory.text), context.max_bytes)
