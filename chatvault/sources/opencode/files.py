"""The older layout: a file for each session, message and part."""

import os
from collections.abc import Iterator

from chatvault.sources.base import Version, walk
from chatvault.sources.fields import name_of
from chatvault.sources.json_files import object_in
from chatvault.sources.opencode.database import ANCESTOR, MAX_ANCESTORS, MESSAGE, PART, SESSION
from chatvault.sources.remembered import Remembered, joint_version, stat_if_there
from chatvault.sources.stores import FolderStore, Record
from chatvault.sources.text import encodable


class SessionFiles(FolderStore):
    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._links = Remembered(_links_in)

    def paths(self, failures: dict[str, str]) -> dict[str, list[str]]:
        listing = walk(os.path.join(self.location, SESSION), _is_json, lambda name: True)
        failures.update(listing.failures)
        found: dict[str, list[str]] = {}
        for path in sorted(listing.files, key=lambda path: (-listing.files[path].st_mtime_ns, path)):
            try:
                found.setdefault(self._id_of(path, MESSAGE), []).append(path)
            except FileNotFoundError:
                continue
            except OSError as error:
                failures[path] = error.strerror or str(error)
        return found

    def version(self, chat: str, paths: list[str], elsewhere: bool) -> Version:
        stats = [os.stat(path) for path in paths]
        if elsewhere:
            # A migration's leftovers are no longer written, and may be hundreds of thousands of files.
            folder = stat_if_there(os.path.join(self.location, MESSAGE, chat))
            return joint_version([*stats, folder] if folder else stats)
        return joint_version(stats + [entry.stat() for _, entry, _ in self._entries(chat)])

    def records(self, chat: str, paths: list[str]) -> Iterator[Record]:
        for path in paths:
            yield Record(SESSION, encodable(os.path.basename(path)), _bytes_of(path))
        for _ in range(MAX_ANCESTORS):
            if not paths or not (parent := self._links.of(paths[0])[1]):
                break
            yield Record(ANCESTOR, parent, b"")
            paths = self.paths_of(parent)
        for kind, entry, message in self._entries(chat):
            name, owner = (message, "") if kind == MESSAGE else (entry.name[:-5], message)
            try:
                yield Record(kind, encodable(name), _bytes_of(entry.path), encodable(owner))
            except FileNotFoundError:
                continue  # the version has changed with it

    def _entries(self, chat: str) -> Iterator[tuple[str, os.DirEntry[str], str]]:
        """Each file's kind, the file, and its message's id."""
        for entry in _files_in(os.path.join(self.location, MESSAGE, chat)):
            message = self._id_of(entry.path, PART)
            yield MESSAGE, entry, message
            for part in _files_in(os.path.join(self.location, PART, message)):
                yield PART, part, message

    def _id_of(self, path: str, children: str) -> str:
        """The id is in the file. A folder of children under the file's name spares reading it."""
        stem = os.path.basename(path)[:-5]
        if os.path.isdir(os.path.join(self.location, children, stem)):
            return stem
        return self._links.of(path)[0] or stem


def _links_in(data: bytes) -> tuple[str, str]:
    """A file's id and its parent's. Damage is reported when the session is read."""
    fields = object_in(data, "", lambda reason: None)
    own = name_of(fields.get("id"))
    # It becomes a folder's name, and must not lead out of the storage.
    is_name = len(own) < 200 and own.replace("_", "").replace("-", "").isalnum()
    return own if is_name else "", name_of(fields.get("parentID"))


def _is_json(name: str) -> bool:
    return name[-5:].lower() == ".json" and not name.startswith(".")


def _files_in(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if _is_json(entry.name) and entry.is_file()), key=os.fspath)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _bytes_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
