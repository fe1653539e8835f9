"""Wires settings, sources, the index and the tools together, for the Python API, the server and the CLI."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from chatvault.callers import OWNER, Caller
from chatvault.config import Settings
from chatvault.errors import CacheDamaged, VaultError
from chatvault.index.segment import Segment
from chatvault.ingest.keeper import Keeper, Standing
from chatvault.search.view import View
from chatvault.semantic.model import is_demanded, model_folder
from chatvault.sources.chosen import Sources
from chatvault.tools.arguments import Arguments, parse_arguments
from chatvault.tools.catalog import Effect, Tool, tool_named
from chatvault.tools.context import Context
from chatvault.tools.scans import Scans

if TYPE_CHECKING:
    from chatvault.semantic.embedder import Embedder
    from chatvault.semantic.inquiry import Inquiry

_ATTEMPTS = 3
# How long a search waits for a few missing vectors. A one-shot command gets no second chance.
_VECTOR_PATIENCE_SECONDS = 0.25
_ONE_SHOT_VECTOR_PATIENCE_SECONDS = 3.0


class Service:
    def __init__(
        self,
        settings: Settings,
        *,
        max_bytes: int | None = None,
        patience: float | None = None,
        auto_refresh: bool = True,
        one_shot: bool = False,
        on_progress: Callable[[float], None] | None = None,
    ) -> None:
        """`max_bytes` is the default size of a reply. A `one_shot` service accepts the cursors of earlier processes."""
        self.settings = settings
        self.keeper = Keeper(Sources(settings), settings.cache_dir, patience, on_progress)
        self._max_bytes, self._auto_refresh = max_bytes, auto_refresh
        self._scans = Scans(outlive_process=one_shot)
        self._view: View | None = None
        self._vector_patience = _ONE_SHOT_VECTOR_PATIENCE_SECONDS if one_shot else _VECTOR_PATIENCE_SECONDS
        self._embedder: Embedder | None = None
        if folder := model_folder(settings):
            from chatvault.semantic import embedder

            self._embedder = embedder.Embedder(folder, self.keeper.cache.folder if self.keeper.cache else None)

    def warm_up(self) -> None:
        """Start what the first call would have to wait for."""
        self.keeper.warm_up()

    def refresh(self, on_embedding: Callable[[float], None] | None = None) -> None:
        """Index every change made so far, compute its vectors, and wait for both."""
        self.keeper.refresh()
        heals = self.keeper.heals
        try:
            self._embed(on_embedding)
        except CacheDamaged:
            self.keeper.heal(heals)
            self._embed(on_embedding)

    def close(self, finish_merging: bool = True) -> None:
        if self._embedder:
            self._embedder.close()
        self.keeper.close(finish_merging)

    def _embed(self, on_progress: Callable[[float], None] | None) -> None:
        if self._embedder and (inquiry := self._inquire(self.keeper.standing(refresh=False))):
            inquiry.complete(on_progress)

    def _inquire(self, standing: Standing) -> "Inquiry | None":
        if self._embedder is None:
            return None
        from chatvault.semantic.embedder import Job
        from chatvault.semantic.inquiry import Inquiry

        job = Job(standing.snapshot, is_whole=standing.coverage is None)
        return Inquiry(self._embedder, job, self._vector_patience, is_demanded(self.settings))

    def run(self, wanted: str | Tool, given: Mapping[str, object], caller: Caller = OWNER) -> object:
        """A tool's result struct. Safe to call from several threads. The page's own tools cannot be had by name."""
        tool = tool_named(wanted) if isinstance(wanted, str) else wanted
        name = tool.name
        if tool.effect is not Effect.READS:
            self.settings.require_writable(name)
        arguments = parse_arguments(tool.arguments, given)
        for _ in range(_ATTEMPTS):
            heals = self.keeper.heals
            try:
                return self._attempt(tool, arguments, caller)
            except CacheDamaged:
                # A tool that writes has done all its reading before, so nothing is written twice.
                self.keeper.heal(heals)
            except OSError as error:
                raise VaultError(f"{name} failed: {error}") from error
        raise VaultError(
            f"{name} failed: the index is damaged again each time it is rebuilt. "
            "Check the disk, or set CHATVAULT_CACHE_DIR to another folder or to off."
        )

    def _attempt(self, tool: Tool, arguments: Arguments, caller: Caller) -> object:
        used: list[Segment] = []

        def look() -> tuple[Standing, View]:
            standing, view = self.keeper.standing(self._auto_refresh), self._view
            if view is None or view.snapshot is not standing.snapshot:
                view = self._view = View(standing.snapshot, self.settings.reveal)
            used.extend(standing.snapshot.segments)
            return standing, view

        max_bytes = arguments.max_bytes or self._max_bytes
        try:
            context = Context(self.settings, caller, self.keeper, self._scans, look, max_bytes, self._inquire)
            return tool.run(context, arguments)
        finally:
            # Whatever came of a file that changed during the call, result or error, is void.
            if tool.effect is Effect.READS:
                for segment in used:
                    segment.check()
