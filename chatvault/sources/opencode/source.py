"""Finds opencode's sessions. One that a migration left in two forms is one conversation."""

import os
import re
from functools import lru_cache

from chatvault.model import Action
from chatvault.sources.agent_tools import Tools
from chatvault.sources.base import Listing
from chatvault.sources.formats import FORMATS
from chatvault.sources.opencode.database import SessionDatabase
from chatvault.sources.opencode.files import SessionFiles
from chatvault.sources.stores import Record, Store, StoredSource
from chatvault.sources.transcripts import Transcript

_DATABASE_NAME = re.compile(r"opencode(-.+)?\.db")
_database = lru_cache(maxsize=256)(SessionDatabase)
_files = lru_cache(maxsize=256)(SessionFiles)


class OpencodeSource(StoredSource):
    """A root is the data folder, or a database."""

    name = "opencode"
    resume_with = "opencode --session"
    tools = Tools(
        {
            "read": Action.READ,
            "write": Action.CREATE,
            **dict.fromkeys(("edit", "multiedit", "patch", "apply_patch"), Action.EDIT),
            **dict.fromkeys(("bash", "shell"), Action.RUN),
            **dict.fromkeys(("grep", "glob", "list", "websearch", "codesearch"), Action.SEARCH),
        },
        replacement_keys=(("oldString", "newString"),),
        task_lists={"todowrite": "todos"},
    )

    def find(self) -> Listing:
        try:
            _databases_in(self.root)
        except OSError as error:
            return Listing(failures={self.root: error.strerror or str(error)})
        return super().find()

    def stores_at(self, root: str) -> list[Store]:
        if os.path.isfile(root):
            # The data folder's source reads those that it finds itself.
            folder, name = os.path.split(root)
            is_found = _DATABASE_NAME.fullmatch(name) and folder in FORMATS[self.name].roots()
            return [] if is_found else [_database(root)]
        try:
            names = _databases_in(root)
        except OSError:
            if root == self.root:
                raise
            names = []  # its own source reports it
        return [*(_database(os.path.join(root, name)) for name in names), _files(os.path.join(root, "storage"))]

    def compose(self, transcript: Transcript, records: list[Record], path: str) -> None:
        from chatvault.sources.opencode.reading import read_session

        read_session(transcript, records)


def _databases_in(folder: str) -> list[str]:
    """The stable channel's first."""
    try:
        return sorted(filter(_DATABASE_NAME.fullmatch, os.listdir(folder)), key=lambda name: (len(name), name))
    except (FileNotFoundError, NotADirectoryError):
        return []
