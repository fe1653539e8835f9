"""The `fp2:` fingerprint: SHA-256 of canonical JSON. Each struct lists its fields in the sorted order of their keys."""

from hashlib import sha256

from msgspec import Struct, json

from chatvault.sources.corpus.document import Document


class _Image(Struct, rename="camel", kw_only=True, omit_defaults=True, gc=False):
    data_base64: str | None = None
    mime: str


class _Message(Struct, rename="camel", kw_only=True, omit_defaults=True, gc=False):
    formatted_text: str | None = None
    images: list[_Image] | None = None
    index: int
    role: str
    text: str


class _Content(Struct, rename="camel", kw_only=True, omit_defaults=True, gc=False):
    local_title: str | None = None
    messages: list[_Message]
    title: str


def fingerprint_of(document: Document) -> str:
    messages = [
        _Message(
            formatted_text=message.formatted_text,
            images=[_Image(data_base64=image.data_base64, mime=image.mime) for image in message.images]
            if message.images
            else None,
            index=index,
            role=message.role,
            text=message.text,
        )
        for index, message in enumerate(document.messages)
    ]
    content = _Content(local_title=document.local_title, messages=messages, title=document.title)
    return "fp2:" + sha256(json.encode(content)).hexdigest()
