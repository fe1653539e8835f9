"""Works out the folder of a chat that does not name one."""

import os
import re
import sqlite3
from functools import lru_cache

from chatvault.sources.copilot_vscode.uris import path_of
from chatvault.sources.fields import fields_of, list_of, name_of, unpacked
from chatvault.sources.json_files import object_in
from chatvault.sources.sqlite import columns_of, database_at
from chatvault.sources.transcripts import Transcript

_SEPARATORS = re.compile(r"[^A-Za-z0-9]+")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:[/\\]")
_chats_by_workspace: dict[str, tuple[object, frozenset[str]]] = {}


def folder_of_workspace(transcript: Transcript, database: str) -> str:
    """Each workspace has a small database of its own, which lists its chats."""
    storage = os.path.join(os.path.dirname(os.path.dirname(database)), "workspaceStorage")
    unreadable = ""
    for name in sorted(os.listdir(storage)) if os.path.isdir(storage) else ():
        try:
            if transcript.session.id in _chats_of(os.path.join(storage, name, "state.vscdb")):
                with open(os.path.join(storage, name, "workspace.json"), "rb") as file:
                    return path_of(object_in(file.read(), "workspace.json", transcript.report).get("folder"))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            unreadable = f"in workspaceStorage/{name}, {error.strerror}"
    if unreadable:
        transcript.report(f"the chat's project is unknown: {unreadable}")
    return ""


def _chats_of(path: str) -> frozenset[str]:
    database = database_at(path)
    mark, known = database.mark(), _chats_by_workspace.get(path)
    if mark is None or known is None or known[0] != mark:
        known = _chats_by_workspace[path] = mark, database.ask(_listed_chats)
    return known[1]


def _listed_chats(connection: sqlite3.Connection) -> frozenset[str]:
    query = "SELECT CAST(value AS TEXT) FROM ItemTable WHERE key = 'composer.composerData'"
    row = connection.execute(query).fetchone() if columns_of(connection, "ItemTable") else None
    listed = fields_of(unpacked(row[0])) if row else {}
    chats = [fields_of(chat).get("composerId") for chat in list_of(listed.get("allComposers"))]
    return frozenset(map(name_of, chats + list_of(listed.get("selectedComposerIds"))))


def folder_of_project(encoded: str, named_paths: list[str]) -> str:
    """A project's name is its path with dashes for all but letters and digits, so it takes a path to compare with."""
    wanted = _encode(encoded)
    for path in named_paths:
        if _ABSOLUTE.match(path) and _encode(path).startswith(wanted):
            for end in re.finditer(r"[/\\]|$", path):
                if _encode(path[: end.start()]) == wanted:
                    return path[: end.start()]
    return _existing_folder(encoded)


def _encode(path: str) -> str:
    return _SEPARATORS.sub("-", path).strip("-").lower()


@lru_cache(maxsize=1024)
def _existing_folder(encoded: str) -> str:
    """The one folder on this machine whose path has a slash or a dash for each dash."""
    top, *words = encoded.split("-") if os.name == "nt" else ["", *encoded.split("-")]
    if not words or not all(words) or not re.fullmatch("[A-Za-z]?", top):
        return ""
    first, *rest = words
    paths = [os.path.join(f"{top}:\\" if top else "/", first)]
    for word in rest:
        paths = [f"{path}-{word}" for path in paths] + [
            os.path.join(path, word) for path in paths if os.path.isdir(path)
        ]
    found = [path for path in paths if os.path.isdir(path)]
    return found[0] if len(found) == 1 else ""
