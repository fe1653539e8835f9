"""What is decided about a conversation before it is written, and what is known afterwards."""

import os
import random

import numpy as np
from msgspec import Struct

from chatvault.bench.synthetic import lexicon
from chatvault.bench.synthetic.plants import Planter
from chatvault.bench.synthetic.text import Author, project_topic


class Plan(Struct, frozen=True):
    """Enough to write one conversation, whichever process does it and in whatever order."""

    root: str
    seed: int
    script: str
    number: int
    size: int  # bytes
    project: int
    started_at: int
    has_plants: bool

    def project_name(self) -> str:
        nouns = lexicon.english()["noun"]
        return f"{nouns[1000 + self.project]}-{nouns[20 + self.project % 200]}"

    def begin(self) -> tuple[random.Random, Author, Planter]:
        dice = random.Random(f"{self.seed}/{self.number}")
        rng = np.random.default_rng([self.seed, self.number])
        batch = min(max(self.size // 300, 16), 2000)
        author = Author(rng, self.script, project_topic(self.seed, self.project), batch)
        return dice, author, Planter(dice, self.has_plants)


class Written(Struct, frozen=True):
    id: str
    path: str
    size: int  # bytes, subagents' files included
    updated_at: int
    plants: list[str]  # each from a message of its own, or from the title


def long_tailed(dice: random.Random, median: float, most: int) -> int:
    """A length: usually near `median`, now and then many times that."""
    return min(most, max(1, round(median * dice.lognormvariate(0, 1))))


def set_mtime(path: str, ms: int) -> None:
    os.utime(path, ns=(ms * 1_000_000, ms * 1_000_000))
