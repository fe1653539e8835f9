"""Wires settings, sources, the index and the tools together, for the Python API, the server and the CLI."""

from collections.abc import Callable, Mapping

from chatvault.config import Settings
from chatvault.errors import CacheDamaged, VaultError
from chatvault.ingest.keeper import Keeper, Standing
from chatvault.search.view import View
from chatvault.sources import open_sources
from chatvault.tools.arguments import parse_arguments
from chatvault.tools.catalog import Effect, tool_named
from chatvault.tools.context import Context
from chatvault.tools.scans import Scans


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
        self.keeper = Keeper(open_sources(settings), settings.cache_dir, patience, on_progress)
        self._max_bytes, self._auto_refresh = max_bytes, auto_refresh
        self._scans = Scans(outlive_process=one_shot)
        self._view: View | None = None

    def run(self, name: str, given: Mapping[str, object]) -> object:
        """A tool's result struct. Safe to call from several threads."""
        tool = tool_named(name)
        if tool.effect is not Effect.READS and self.settings.read_only:
            raise VaultError(f"{name} is refused: the vault is read-only. Unset CHATVAULT_READ_ONLY to allow writing.")
        arguments = parse_arguments(tool.arguments, given)

        def attempt() -> object:
            max_bytes = arguments.max_bytes or self._max_bytes
            return tool.run(Context(self.settings, self.keeper, self._scans, self._look, max_bytes), arguments)

        try:
            return attempt()
        except CacheDamaged:
            # A tool that writes has done all its reading before, so nothing is written twice.
            self.keeper.heal()
            return attempt()

    def _look(self) -> tuple[Standing, View]:
        standing, view = self.keeper.standing(self._auto_refresh), self._view
        if view is None or view.snapshot is not standing.snapshot:
            view = self._view = View(standing.snapshot)
        return standing, view
