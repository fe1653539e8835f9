"""What a tool works with during one call."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from chatvault.callers import Caller
from chatvault.config import Settings
from chatvault.errors import VaultError
from chatvault.ingest.keeper import Keeper, Standing
from chatvault.search.view import View
from chatvault.times import to_iso
from chatvault.tools.health import standing_notes
from chatvault.tools.replies import Corpus
from chatvault.tools.scans import Scans

if TYPE_CHECKING:
    from chatvault.history.questions import History
    from chatvault.semantic.inquiry import Inquiry

_histories: "WeakKeyDictionary[View, History]" = WeakKeyDictionary()


class Context:
    def __init__(
        self,
        settings: Settings,
        caller: Caller,
        keeper: Keeper,
        scans: Scans,
        look: Callable[[], tuple[Standing, View]],
        max_bytes: int | None,
        inquire: Callable[[Standing], "Inquiry | None"],
    ) -> None:
        self.settings, self.keeper, self.scans, self.max_bytes = settings, keeper, scans, max_bytes
        self.caller = caller
        self._look, self._inquire = look, inquire

    @cached_property
    def _seen(self) -> tuple[Standing, View]:
        # A call sees one snapshot, and a tool that needs none does not wait for the index.
        return self._look()

    @property
    def standing(self) -> Standing:
        return self._seen[0]

    @property
    def view(self) -> View:
        return self._seen[1]

    @property
    def history(self) -> "History":
        from chatvault.history.questions import History

        return _histories.setdefault(self.view, History(self.view.screen))

    @cached_property
    def meaning(self) -> "Inquiry | None":
        """None if search by meaning is off."""
        return self._inquire(self.standing)

    @cached_property
    def corpus(self) -> Corpus:
        last = self.view.last_updated
        return Corpus(last_received_at=None if last is None else to_iso(last), count=self.view.count)

    @cached_property
    def notes(self) -> list[str]:
        """Whatever makes an answer over all conversations less than complete."""
        return standing_notes(self.standing, self.view)

    def resolve(self, conversation_id: str) -> int:
        try:
            return self.view.resolve(conversation_id)
        except VaultError as error:
            if type(error) is not VaultError:
                raise
            raise VaultError(" ".join([str(error), *self.notes])) from None
