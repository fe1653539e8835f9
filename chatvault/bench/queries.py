"""Draws searches of every kind from a sample of the history. No two are alike, so no cache of results can help."""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise

from chatvault.bench.sample import Excerpt
from chatvault.bench.timing import Probe
from chatvault.errors import VaultError
from chatvault.times import DAY_MS, to_iso

MODES = ("any", "all", "phrase")

Arguments = dict[str, object]

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han, where two characters pass for a word
_WORD = re.compile(f"[{_UNSPACED}]{{1,2}}|[^\\W{_UNSPACED}]+")
_IDENTIFIER = re.compile(r"[a-z][A-Z]|[a-z]_[a-z]")
_COMMON_WORDS = 50
_MEDIUM_RANKS = slice(200, 2000)
_TRIES_PER_QUERY = 30


def search_probes(sample: list[Excerpt], rng: random.Random, per_kind: int) -> list[Probe]:
    """Up to `per_kind` searches for each mode and kind; fewer where a small history has no more."""
    words = _Words(sample, rng)
    probes = []
    for mode in MODES:
        seen: set[str] = set()
        for kind, draw in _kinds(words, mode).items():
            for arguments in _distinct(draw, per_kind, seen):
                arguments = {"match_mode": mode, "sort": "relevance"} | arguments
                probes.append(Probe("search_conversations", mode, kind, arguments))
    return probes


def _kinds(words: "_Words", mode: str) -> dict[str, Callable[[], Arguments]]:
    kinds: dict[str, Callable[[], Arguments]] = {
        "1 rare word": lambda: words.pick(words.rare),
        "1 medium word": lambda: words.pick(words.medium),
        "1 very common word": lambda: words.pick(words.common),
        "1 identifier": lambda: words.pick(words.identifiers),
        "3 words of a sentence": lambda: words.run(3),
        "12 words of a sentence": lambda: words.run(12),
        "3 words, filtered": words.filtered_run,
        "3 words, sort by matches": lambda: words.run(3) | {"sort": "matches"},
    }
    if mode == "phrase":
        kinds["2 common words that stand together"] = lambda: words.pick(words.neighbours)
        kinds["2 common words that never do"] = lambda: words.pick(words.strangers)
    else:
        kinds["3 very common words"] = lambda: words.pick(words.common, 3)
        kinds["3 medium words"] = lambda: words.pick(words.medium, 3)
    return kinds


def _distinct(draw: Callable[[], Arguments], count: int, seen: set[str]) -> Iterator[Arguments]:
    goal = len(seen) + count
    for _ in range(count * _TRIES_PER_QUERY):
        arguments = draw()
        query = str(arguments["query"]).lower()
        if query and query not in seen:
            seen.add(query)
            yield arguments
            if len(seen) == goal:
                return


class _Words:
    """The sample's words by frequency. A draw that finds nothing gives an empty query."""

    def __init__(self, sample: list[Excerpt], rng: random.Random) -> None:
        self._rng = rng
        self._prose = [excerpt for excerpt in sample if excerpt.is_prose] or sample
        text = "\n".join(excerpt.text for excerpt in sample)
        spellings = _WORD.findall(text)
        if not spellings:
            raise VaultError("the history holds no words to search for")
        folded = list(map(str.lower, spellings))
        ranked = [word for word, _ in Counter(folded).most_common() if word.isalpha()]
        self.common = ranked[:_COMMON_WORDS]
        self.medium = ranked[_MEDIUM_RANKS]
        self.rare = ranked[len(ranked) * 3 // 4 :]
        self.identifiers = [word for word in dict.fromkeys(spellings) if _IDENTIFIER.search(word)]
        common = set(self.common)
        pairs = Counter(pair for pair in pairwise(folded) if common.issuperset(pair))
        self.neighbours = [" ".join(pair) for pair, _ in pairs.most_common(2 * _COMMON_WORDS)]
        commonest = self.common[: _COMMON_WORDS // 2]
        self.strangers = [f"{a} {b}" for a in commonest for b in commonest if a != b and (a, b) not in pairs]

    def pick(self, words: list[str], count: int = 1) -> Arguments:
        return {"query": " ".join(self._rng.sample(words, count)) if len(words) >= count else ""}

    def run(self, count: int, excerpt: Excerpt | None = None) -> Arguments:
        """Words that follow one another in a message, with the punctuation between them."""
        text = (excerpt or self._rng.choice(self._prose)).text
        found = list(_WORD.finditer(text))
        if len(found) < count:
            return {"query": ""}
        first = self._rng.randrange(len(found) - count + 1)
        return {"query": " ".join(text[found[first].start() : found[first + count - 1].end()].split())}

    def filtered_run(self) -> Arguments:
        excerpt = self._rng.choice(self._prose)
        conversation = excerpt.conversation
        first_day, last_day = (to_iso(conversation.updated_at + days * DAY_MS)[:10] for days in (-45, 45))
        filters: list[Arguments] = [{"platform": conversation.platform}, {"date_from": first_day, "date_to": last_day}]
        if conversation.project:
            filters.append({"project": conversation.project})
        if title_words := _WORD.findall(conversation.title):
            filters.append({"title": self._rng.choice(title_words)})
        return self.run(3, excerpt) | self._rng.choice(filters)
