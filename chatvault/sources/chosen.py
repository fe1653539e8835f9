"""The sources that the settings choose: default places, folders that the user added, and known projects."""

import os
from collections.abc import Iterable

import msgspec

from chatvault.config import Settings, home_folder
from chatvault.errors import VaultError
from chatvault.sources.base import Source
from chatvault.sources.formats import CORPUS, FORMATS, source_at


class AddedFolder(msgspec.Struct):
    kind: str
    path: str


def added_folders_file() -> str:
    return os.path.join(home_folder(), "sources.json")


def read_added_folders(path: str) -> list[AddedFolder]:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read().removeprefix(b"\xef\xbb\xbf"), type=list[AddedFolder])
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, ValueError) as error:
        raise VaultError(f"{path} cannot be read: {error}") from None


class Sources:
    def __init__(self, settings: Settings) -> None:
        chosen = FORMATS.keys() if settings.sources is None else {CORPUS, *settings.sources}
        if unknown := sorted(chosen - FORMATS.keys()):
            raise VaultError(
                f"sources: unknown source {unknown[0]!r}. Expected auto, none, or some of: {', '.join(FORMATS)}"
            )
        self.names = [name for name in FORMATS if name in chosen]
        self.corpus = source_at(CORPUS, settings.corpus_dir)
        # All that is fixed for this process. Processes that agree on it share a cache.
        self.defaults = [(CORPUS, settings.corpus_dir)]
        self.defaults += [(name, root) for name in self.names for root in FORMATS[name].roots()]
        self._added_file = added_folders_file()

    def roots(self, projects: Iterable[str] = ()) -> list[tuple[str, str]]:
        """Every name and root to look at, whether it exists or not. Added folders may change between calls."""
        roots = [*self.defaults]
        if others := self.names[1:]:
            roots += [
                (added.kind, added.path) for added in read_added_folders(self._added_file) if added.kind in others
            ]
        # A path from another system is not absolute here, and one on the network could hang.
        local = sorted(
            path for path in projects if os.path.isabs(path) and not path.startswith("\\\\") and "\0" not in path
        )
        for name in self.names:
            if marker := FORMATS[name].project_file:
                roots += [(name, path) for path in local if os.path.isfile(os.path.join(path, marker))]
        return list(dict.fromkeys(roots))

    def present(self, projects: Iterable[str] = ()) -> list[Source]:
        """The corpus, then a source for each root that is there."""
        return [source_at(name, root) for name, root in self.roots(projects) if name == CORPUS or _may_exist(root)]


def _may_exist(path: str) -> bool:
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        pass  # its listing will say what is wrong
    return True
