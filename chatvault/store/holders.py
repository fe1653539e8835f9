"""Finds the corpus file that holds an id, or names a new one."""

import os
import re
from collections.abc import Iterable
from hashlib import sha256
from itertools import count
from typing import Any

from msgspec import Struct

from chatvault.errors import Unreadable, VaultError
from chatvault.sources.corpus import CorpusSource
from chatvault.sources.corpus.document import Document, read_document
from chatvault.store.json_text import from_json

_SLUG_CHARS = 40


class Holder(Struct):
    path: str
    document: Document
    data: bytes


def own_path(folder: str, conversation_id: str, attempt: int = 0) -> str:
    """The hash keeps ids apart that differ only in case or punctuation, and rules out reserved names such as CON."""
    slug = "-".join(re.findall(r"[a-z0-9]+", conversation_id[:_SLUG_CHARS].lower())) or "conversation"
    digest = sha256(conversation_id.encode()).hexdigest()[:12]
    return os.path.join(folder, f"{slug}-{digest}{f'-{attempt}' if attempt else ''}.json")


def own_paths(folder: str, conversation_id: str) -> tuple[list[str], str]:
    """The names for this id that are in use, and the first free one. A person may have given such a file another id."""
    used = []
    for attempt in count():
        if not os.path.lexists(path := own_path(folder, conversation_id, attempt)):
            break
        used.append(path)
    return used, path


def ids_in(paths: Iterable[str]) -> dict[str, str]:
    """The id in each file. One that cannot be read holds no conversation, and the index reports it."""
    ids = {}
    for path in paths:
        try:
            ids[path] = _load(path).document.id
        except (OSError, Unreadable):
            continue
    return ids


def holders_among(paths: Iterable[str], conversation_id: str) -> list[Holder]:
    """Newest first. These files are believed to hold the id, so one that cannot be read stops the save."""
    holders = []
    for path in dict.fromkeys(paths):
        try:
            holder = _load(path)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise refusal(path, error.strerror or error) from None
        except Unreadable as error:
            raise refusal(path, error) from None
        if holder.document.id == conversation_id:
            holders.append(holder)
    return sorted(holders, key=lambda holder: -holder.document.updated_at)


def all_holders(folder: str, conversation_id: str) -> list[Holder]:
    """Reads the whole corpus."""
    ids = ids_in(CorpusSource(folder).find().files)
    return holders_among([path for path in sorted(ids) if ids[path] == conversation_id], conversation_id)


def written_fields(path: str, data: bytes) -> dict[str, Any]:
    """A holder's JSON as it stands, to be changed and written back."""
    try:
        # The reader puts up with bytes that are not text, but writing them back as U+FFFD would destroy them.
        fields: dict[str, Any] = from_json(data)
    except ValueError as error:
        raise refusal(path, error) from None
    return fields


def refusal(path: str, cause: object) -> VaultError:
    return VaultError(f"{path}: {cause}. Nothing was saved; mend or remove the file and try again.")


def _load(path: str) -> Holder:
    with open(path, "rb") as file:
        return Holder(path, *read_document(file, path))
