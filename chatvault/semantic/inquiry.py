"""Search by meaning as one call sees it."""

from collections.abc import Callable
from typing import NamedTuple

from chatvault.errors import CacheDamaged, VaultError
from chatvault.semantic.atlas import Atlas, Nearness
from chatvault.semantic.embedder import Embedder, Job


class Coverage(NamedTuple):
    pieces: int
    embedded: int
    bytes: int


class Inquiry:
    def __init__(self, embedder: Embedder, job: Job, patience: float, is_demanded: bool) -> None:
        self._embedder, self._job, self._patience, self._is_demanded = embedder, job, patience, is_demanded
        self.model_folder = embedder.model_folder
        self.notes: list[str] = []  # whatever makes the answer less than complete

    def nearness(self, query: str) -> Nearness | None:
        """None if only words can be searched."""
        try:
            atlas, encoder = self._atlas(), self._embedder.encoder
            if encoder.understands(query):
                return Nearness(atlas, encoder.encode(query))
            if not query.isascii():
                self.notes.append("The embedding model does not know the query's language. Only words were searched.")
        except VaultError as error:
            self._report(error)
        return None

    def coverage(self) -> Coverage | None:
        """None if the model cannot be used."""
        try:
            atlas, _ = self._atlas(), self._embedder.encoder
        except VaultError as error:
            self._report(error)
            return None
        size = sum(array.nbytes for pack in atlas.packs.values() for array in pack)
        return Coverage(len(atlas.slots), len(atlas.slots) - len(atlas.missing), size)

    def complete(self, on_progress: Callable[[float], None] | None) -> None:
        """Wait for all vectors. A model that cannot be used is an error here, even if it was not asked for."""
        self._embedder.complete(self._job, on_progress)

    def _atlas(self) -> Atlas:
        atlas = self._embedder.atlas(self._job, self._patience)
        if len(atlas.missing):
            self.notes.append(
                f"Search by meaning covers {int(atlas.progress * 100)}% of the prose so far, newest first; words are "
                "not affected. A running server computes the rest, and so does `chatvault index`."
            )
        if cause := self._embedder.write_error:
            self.notes.append(f"Vectors cannot be written to the cache ({cause}), so they are kept in memory.")
        return atlas

    def _report(self, error: VaultError) -> None:
        if self._is_demanded or isinstance(error, CacheDamaged):
            raise error
        self.notes.append(f"Only words are searched, not meaning. {error}")
