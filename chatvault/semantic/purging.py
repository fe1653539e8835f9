"""Removes the vectors of deleted text at once, and without a model."""

import os

from chatvault.index.folders import empty_folder
from chatvault.index.snapshot import Snapshot
from chatvault.semantic.atlas import Atlas
from chatvault.semantic.shelf import FOLDER, Shelf


def purge_vectors(index_folder: str, snapshot: Snapshot) -> None:
    """Raises `OSError` if a file that has to go is still there."""
    needed: set[str] = set()
    for model in Shelf(index_folder, "").stored_models():
        shelf = Shelf(index_folder, model)
        shelf.load()
        shelf.keep_only(Atlas(snapshot, list(map(shelf.pieces, snapshot.segments)), shelf.packs).in_use())
        needed.update(shelf.packs, map(shelf.pieces_file, snapshot.segments))
    empty_folder(os.path.join(index_folder, FOLDER), needed)
