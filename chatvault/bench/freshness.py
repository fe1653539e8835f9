"""What it costs to stay current: a sweep, a reload, and the wait until a new message is found."""

import statistics
import time
from itertools import count

from chatvault.bench.checks import Verdicts
from chatvault.bench.synthetic.history import History
from chatvault.bench.synthetic.plan import Written
from chatvault.bench.timing import seconds_of
from chatvault.vault import Vault

_PATIENCE_SECONDS = 10
_POLL_SECONDS = 0.01
_COLD_FILES = 3  # each may wait a second for a sweep


def sweep_seconds(vault: Vault, rounds: int) -> float:
    return statistics.median(seconds_of(vault.refresh) for _ in range(rounds))


class Appender:
    """Appends messages to a generated history, each with a word that stands nowhere else."""

    def __init__(self, history: History, verdicts: Verdicts, rounds: int) -> None:
        self._history = history
        self._verdicts = verdicts
        self._rounds = rounds
        self._words = (f"qxfresh{number}" for number in count())
        # Reading a file again from its start would show most in the largest.
        self._active = max(history.conversations, key=lambda conversation: conversation.size)
        others = [conversation for conversation in history.conversations if conversation is not self._active]
        self._cold = sorted(others, key=lambda conversation: conversation.updated_at)[: min(rounds, _COLD_FILES)]

    def reload_seconds(self, vault: Vault) -> float:
        """The median refresh after one append, its sweep included. `vault` must not refresh by itself."""
        times = []
        for _ in range(self._rounds):
            word = self._append(self._active)
            times.append(seconds_of(vault.refresh))
            self._verdicts.expect(_finds(vault, word, self._active), f"a refresh missed an append to {self._active.id}")
        return statistics.median(times)

    def longest_wait(self, vault: Vault, cold: bool) -> float:
        """From an append until plain searching finds it, in a file that is in use or in one long untouched."""
        waits = []
        for conversation in self._cold if cold else [self._active] * self._rounds:
            vault.refresh()  # the worst case: the next sweep is as far off as it can be
            word = self._append(conversation)
            start = time.perf_counter()
            while not (found := _finds(vault, word, conversation)) and time.perf_counter() < start + _PATIENCE_SECONDS:
                time.sleep(_POLL_SECONDS)
            waits.append(time.perf_counter() - start)
            self._verdicts.expect(found, f"an append to {conversation.id} was not found in {_PATIENCE_SECONDS} s")
        return max(waits)

    def _append(self, conversation: Written) -> str:
        word = next(self._words)
        self._history.append(conversation, f"One more thing: please look at {word} before we finish.")
        return word


def _finds(vault: Vault, word: str, conversation: Written) -> bool:
    hits = vault.call("search_conversations", {"query": word, "sort": "matches"})["results"]
    return [hit["id"] for hit in hits] == [conversation.id]
