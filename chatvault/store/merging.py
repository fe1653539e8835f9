"""Lays a draft over a stored file's JSON, so that what the draft cannot express survives."""

from typing import Any

from chatvault.sources.corpus.document import StoredImage, StoredMessage
from chatvault.store.drafts import DraftImage, DraftMessage
from chatvault.store.matching import match_messages


def merge_messages(drafts: list[DraftMessage], stored: list[StoredMessage], written: list[Any]) -> list[dict[str, Any]]:
    """`stored` is what the reader made of `written`, place for place."""
    pairs = match_messages(drafts, stored)
    return [
        _merge_message(draft, stored[pairs[place]].images, written[pairs[place]])
        if place in pairs
        else _merge_message(draft, (), None)
        for place, draft in enumerate(drafts)
    ]


def _merge_message(draft: DraftMessage, stored_images: tuple[StoredImage, ...], written: object) -> dict[str, Any]:
    fields: dict[str, Any] = dict(written) if isinstance(written, dict) else {}
    fields.update(role=draft.role, text=draft.text)
    if draft.formatted_text is None:
        fields.pop("formattedText", None)
    else:
        fields["formattedText"] = draft.formatted_text
    if draft.images:
        pairs = _match_images(draft.images, stored_images)
        fields["images"] = [
            _merge_image(image, fields["images"][pairs[place]] if place in pairs else {})
            for place, image in enumerate(draft.images)
        ]
    elif stored_images:
        del fields["images"]
    return fields


def _match_images(drafts: list[DraftImage], stored: tuple[StoredImage, ...]) -> dict[int, int]:
    pairs: dict[int, int] = {}
    free = list(range(len(stored)))

    def take(place: int, candidates: list[int]) -> None:
        if candidates:
            # While none was added or removed, an image is most likely where it was.
            pairs[place] = place if len(drafts) == len(stored) and place in candidates else candidates[0]
            free.remove(pairs[place])

    for place, image in enumerate(drafts):
        if image.data_base64:
            take(place, [n for n in free if stored[n].data_base64 == image.data_base64])
    for place, image in enumerate(drafts):
        if not image.data_base64:
            take(place, [n for n in free if stored[n].mime == image.mime])
    for place, image in enumerate(drafts):
        # Its type was corrected, or it now brings the bytes that were missing.
        if place not in pairs and len(drafts) == len(stored):
            take(place, [n for n in free if n == place and not (image.data_base64 and stored[n].data_base64)])
    return pairs


def _merge_image(draft: DraftImage, written: object) -> dict[str, Any]:
    fields: dict[str, Any] = dict(written) if isinstance(written, dict) else {"dataBase64": written}
    fields["mime"] = draft.mime
    if draft.data_base64:
        fields["dataBase64"] = draft.data_base64
    return fields
