"""Which of the archive's source folders a vault counts as its own. Folders get moved, linked and switched."""

import os
from collections.abc import Iterable
from contextlib import suppress

from chatvault.sources.formats import FORMATS


def is_chosen(source: str, root: str, chosen: Iterable[tuple[str, str]]) -> bool:
    """Whether the settings read this folder, under this name or another."""
    if FORMATS[source].project_file:
        return True
    for name, other in chosen:
        with suppress(OSError):
            if name == source and (other == root or os.path.samefile(other, root)):
                return True
    return False


def is_served(source: str, root: str, chosen: Iterable[tuple[str, str]]) -> bool:
    """A folder that is gone may have moved anywhere. One that exists unchosen, such as another profile, is not read."""
    return is_chosen(source, root, chosen) or not os.path.exists(root)
