"""Archives new and grown transcripts in a thread of its own, so that no answer waits for that."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from chatvault.config import Settings
from chatvault.errors import Busy, VaultError
from chatvault.sources.base import ArchiveFailure

if TYPE_CHECKING:
    from chatvault.store.archive.writer import Task

# Whoever has the lock is archiving the same files, or is done in a moment.
PATIENCE_SECONDS = 0.25


class Archiver:
    def __init__(self, settings: Settings, stopped: threading.Event) -> None:
        self._settings, self._stopped = settings, stopped
        self._guard = threading.Lock()
        self._thread: threading.Thread | None = None
        self._added = 0
        self.waiting: dict[str, Task] = {}  # by path, with those that are being written
        self.failures: dict[str, str] = {}  # of the last round

    def add(self, tasks: list["Task"]) -> None:
        with self._guard:
            self.waiting = self.waiting | {task.path: task for task in tasks}
            self._added += len(tasks)

    def clear(self) -> None:
        with self._guard:
            self.waiting = {}

    def start(self) -> None:
        with self._guard:
            if self.waiting and self._thread is None:
                self._thread = threading.Thread(target=self._run, name="chatvault-archive", daemon=True)
                self._thread.start()

    def finish(self, on_progress: Callable[[float], None] | None = None) -> None:
        while thread := self._thread:
            thread.join(0.1)
            if on_progress and thread.is_alive():
                on_progress(1 - len(self.waiting) / max(1, self._added))

    def _run(self) -> None:
        while True:
            with self._guard:
                if not (tasks := [*self.waiting.values()]) or self._stopped.is_set():
                    self._thread, self._added = None, 0
                    return
            self.failures = self._archive(tasks)
            # What failed is still due, so the next sweep brings it again.
            self._drop({task.path for task in tasks})

    def _archive(self, tasks: list["Task"]) -> dict[str, str]:
        from chatvault.store.archive.layout import state_file
        from chatvault.store.archive.sweep import keep

        failures: dict[str, str] = {}
        try:
            for outcome in keep(self._settings, tasks, PATIENCE_SECONDS):
                failures |= outcome.failures
                self._drop({*outcome.done, *outcome.failures})
                if self._stopped.is_set():
                    break
        except Busy:
            pass
        except Exception as error:  # no caller is there to see it
            failures[state_file(self._settings.archive_dir)] = (
                str(error) if isinstance(error, VaultError) else repr(error)
            )
        return {path: ArchiveFailure(reason) for path, reason in failures.items()}

    def _drop(self, paths: set[str]) -> None:
        with self._guard:
            self.waiting = {path: task for path, task in self.waiting.items() if path not in paths}
