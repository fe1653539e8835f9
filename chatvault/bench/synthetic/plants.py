"""Marker words set into some conversations, so that the right answer to a search is known without an index."""

import random

# No vocabulary has a "q" before an "x".
FIRST, SECOND, THIRD = "qxalder", "qxbirch", "qxcedar"

_PLANTS = (
    FIRST,
    SECOND,
    THIRD,
    f"{FIRST} {SECOND}",
    f"{SECOND} {FIRST}",
    f"{FIRST.upper()}, {SECOND.capitalize()}",
    f"{FIRST} of the {THIRD}",
    f"{FIRST} in the {THIRD}",
    f"{THIRD} {THIRD} {THIRD}",
    # Near misses, which exact matching must pass over.
    f"{FIRST}s",
    f"{SECOND}_{THIRD}",
)


class Planter:
    """Adds markers to a few texts of one conversation, and remembers what it added."""

    def __init__(self, rng: random.Random, active: bool) -> None:
        self.planted: list[str] = []
        self._rng = rng
        self._wanted = rng.randint(1, 6) if active else 0

    def offer(self, text: str) -> str:
        """Return `text`, perhaps with markers. It must end up in the conversation exactly once."""
        if len(self.planted) >= self._wanted or self._rng.random() < 0.6:
            return text
        self.planted.append(self._rng.choice(_PLANTS))
        return f"{text} {self.planted[-1]}"
