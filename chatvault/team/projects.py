"""Which conversations a person has chosen to push, and who may see them."""

import os
from collections.abc import Collection, Mapping
from typing import Literal

from chatvault.errors import VaultError, quoted
from chatvault.model import Conversation
from chatvault.opensearch.records import Visibility
from chatvault.store.forgotten import enclosing_folders, hashed_folder

Rule = Literal["stopped", "private", "team"]
_BY_REACH: tuple[Rule, ...] = ("stopped", "private", "team")


class Projects:
    """A rule covers a folder and all below it, except where a deeper folder has a rule of its own."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self._rules = {hashed_folder(folder): (folder, rule) for folder, rule in rules.items()}

    def covering(self, folder: str | None) -> tuple[str, Rule] | None:
        """The deepest folder that has a rule and holds this one, with the rule."""
        above = self._rules.keys() & enclosing_folders(folder) if folder else ()
        return max((self._rules[name] for name in above), key=lambda found: len(found[0]), default=None)

    def choice(
        self, found: Conversation, home: str | None, parent: Conversation | None
    ) -> tuple[str, Visibility] | None:
        """The chosen folder that takes it along. Where two rules apply, the narrower holds.

        `home` holds the file of a plan or corpus file that names no project. Choosing a folder above it is not enough,
        or a home folder would take along the plans of every project.
        """
        applying = [self._rules.get(hashed_folder(home))] if home else self._applying(found)
        if parent:  # a subagent's run is part of its session, wherever it ran
            inherited = self._applying(parent)
            applying = inherited + applying if any(inherited) else []
        narrowest = min(filter(None, applying), key=lambda own: _BY_REACH.index(own[1]), default=None)
        if narrowest is None:
            return None
        folder, rule = narrowest
        return None if rule == "stopped" else (folder, rule)

    def _applying(self, found: Conversation) -> list[tuple[str, Rule] | None]:
        # A worktree may lie outside its project.
        is_inside = found.project and found.cwd and is_within(found.cwd, [found.project])
        return [self.covering(folder) for folder in ((found.cwd,) if is_inside else (found.cwd, found.project))]


def is_within(folder: str | None, tops: Collection[str]) -> bool:
    return bool(folder and enclosing_folders(folder).intersection(map(hashed_folder, tops)))


def spellings_of(given: str, known: Collection[str]) -> list[str]:
    """The folder that a person means. An agent records it with links resolved, or as the shell named it.

    `known` are the folders of conversations and earlier choices, which need not exist here.
    """
    if not given.strip() or "\0" in given:
        raise VaultError(f"Expected a project's folder, got {quoted(given)}")
    path = os.path.abspath(os.path.expanduser(given))
    spellings = list(dict.fromkeys([path, os.path.realpath(path)]))
    if os.path.isdir(path) or any(is_within(folder, spellings) for folder in known):
        return spellings
    if given in known:  # as another system writes it
        return [given]
    raise VaultError(
        f"{quoted(path, 200)} is not a folder, and no conversation is in it. "
        "Give the project's whole path, as `chatvault list` shows it."
    )
