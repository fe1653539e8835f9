"""Chooses the conversations to export, and fetches each as the fields of a corpus file."""

from typing import Any

import msgspec

from chatvault.errors import Unreadable, VaultError
from chatvault.search.view import View
from chatvault.service import Service
from chatvault.sources.corpus import roles
from chatvault.sources.corpus.document import read_document
from chatvault.sources.formats import CORPUS
from chatvault.store.importing import with_read_messages
from chatvault.store.json_text import from_json
from chatvault.store.masks import masked_fields
from chatvault.store.weaving import Fields
from chatvault.times import to_iso

_PAGE = 1000
_ROLES = {
    "thinking": roles.THINKING,
    "tool_call": roles.TOOL_CALL,
    "tool_result": roles.TOOL,
    "context": roles.SYSTEM,
    "echo": roles.SYSTEM,
}


class Chooser:
    def __init__(self, service: Service) -> None:
        self.notes: dict[str, None] = {}
        self._service = service
        self._view = None  # a team's vault has no files, and is read through the tools alone
        if service.settings.opensearch_url is None:
            self._view = View(service.keeper.standing(refresh=True).snapshot, service.settings.reveal)

    def named(self, ids: list[str]) -> list[str]:
        if self._view is None:
            return list(dict.fromkeys(self._call("get_conversation", {"id": name, "limit": 1})["id"] for name in ids))
        return list(dict.fromkeys(self._view.conversation(self._view.resolve(given)).id for given in ids))

    def matching(self, arguments: Fields, limit: int | None) -> list[str]:
        """`arguments` are those of a search if they have a query, and else those of a list."""
        is_search = "query" in arguments
        tool, field = ("search_conversations", "results") if is_search else ("list_conversations", "conversations")
        ids: dict[str, None] = {}
        offset = 0
        while offset is not None and (limit is None or len(ids) < limit):
            size = _PAGE if limit is None else min(_PAGE, limit - len(ids))
            page = self._call(tool, arguments | {"limit": size, "offset": offset})
            self.notes |= dict.fromkeys(page.get("notes", ()))
            ids |= dict.fromkeys(found["id"] for found in page[field])
            offset = page.get("nextOffset")
        return list(ids)

    def fields(self, conversation_id: str) -> Fields:
        if self._view and self._view.source(row := self._view.resolve(conversation_id)) == CORPUS:
            fields = _stored(self._view.path(row))
            return masked_fields(fields) if self._view.screen.masks(row) else fields
        shown = self._call("get_conversation", {"id": conversation_id})
        self.notes |= dict.fromkeys(f"{conversation_id}: {note}" for note in shown.get("notes", ()))
        kept = ("id", "platform", "title", "localTitle", "updatedAt", "project", "branch", "model", "parentId")
        messages = [self._message(conversation_id, message) for message in shown["messages"]]
        return {name: shown[name] for name in kept if name in shown} | {"messages": messages}

    def _message(self, conversation_id: str, shown: Fields) -> Fields:
        message = {"role": _ROLES.get(shown.get("kind", ""), shown["role"]), "text": shown["text"]}
        names = {"time": "createdAt", "tool": "tool", "outcome": "outcome", "formattedText": "formattedText"}
        message |= {name: shown[field] for field, name in names.items() if field in shown}
        for place, listed in enumerate(shown.get("images", ())):
            image = {"mime": listed["mime"]}
            if "size" in listed:
                where = {"conversation_id": conversation_id, "message_index": shown["index"], "image_index": place}
                try:
                    image = self._call("get_conversation_image", where)
                except VaultError as error:
                    self.notes[f"{conversation_id}: {error}"] = None
            message.setdefault("images", []).append(image)
        return message

    def _call(self, tool: str, arguments: Fields) -> Any:
        return msgspec.json.decode(msgspec.json.encode(self._service.run(tool, arguments)))


def _stored(path: str) -> Fields:
    """From the file, since the index does not hold the fields that it has no use for."""
    try:
        with open(path, "rb") as file:
            document, data = read_document(file, path)
        fields = with_read_messages(from_json(data), document)
    except (OSError, Unreadable, ValueError) as error:
        raise VaultError(f"{path} cannot be exported: {error}") from None
    for message, read in zip(fields["messages"], document.messages, strict=True):
        if read.images:
            message["images"] = [
                (written if isinstance(written, dict) else {}) | {"mime": image.mime, "dataBase64": image.data_base64}
                for written, image in zip(message["images"], read.images, strict=True)
            ]
            for image in message["images"]:
                if image["dataBase64"] is None:
                    del image["dataBase64"]
    read_fields = {"id": document.id, "platform": document.platform, "title": document.title}
    return fields | read_fields | {"updatedAt": to_iso(document.updated_at)}
