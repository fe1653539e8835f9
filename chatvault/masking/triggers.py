"""Finds the places where a secret may be, and hands each to its rule.

Most texts end here, after two passes in native code: one for telltale words, and one for long runs of the characters
that tokens are made of. A rule's module is imported, and its patterns compiled, when its first trigger is seen.
"""

import re
import sys
from collections.abc import Callable

from chatvault.masking.prefixes import SHORTEST_RUN, token_start
from chatvault.masking.reach import DIGITS, ELLIPSIS, LOWER, UPPER, shape_table

Span = tuple[int, int]


class Scan:
    """One text, and what the rules have found in it."""

    __slots__ = ("data", "runs", "spans", "walked")

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.spans: list[Span] = []
        # Many triggers can lie in one long value. These two keep each from walking to its end again.
        self.runs: dict[re.Pattern[bytes], Span] = {}
        self.walked: set[int] = set()

    def run_end(self, run: re.Pattern[bytes], start: int) -> int:
        """Where a pattern that only repeats a set of characters stops matching."""
        known_start, end = self.runs.get(run, (0, 0))
        if not known_start <= start < end:
            match = run.match(self.data, start)
            end = match.end() if match else start
            self.runs[run] = start, end
        return end


# `re` skips quickly to a pattern's first byte only if that is a single one, which is three times faster than a plain
# choice of words. So case is folded, and one letter of each word becomes `k`. The rules look at the real text.
_FOLD = bytes.maketrans(UPPER + b"bcpu:", LOWER.translate(bytes.maketrans(b"bcpu", b"kkkk")) + b"kkkkk")
_TRIGGER = re.compile(
    rb"k(?:ey(?![sw])|en(?<=token)(?![si])|ass(?!e)|wd|ret(?<=sekret)|redential|th(?!or[^i])|earer|ie(?<=ookie)"
    rb"|//|li(?<=s-kli)|(?<= -k)|ser(?<=-kser)|y(?<=fied ky)|rivate-l)"
)
# The first three bytes of a trigger: the rule's module and function.
_RULES = {
    b"kie": ("cookies", "after_header"),
    b"k//": ("addresses", "after_scheme"),
    b"kli": ("commands", "after_redis"),
    b"k": ("commands", "after_flag"),
    b"kse": ("commands", "after_flag"),
    b"ky": ("commands", "after_identified_by"),
    b"kri": ("private_keys", "after_putty_header"),
    b"PEM": ("private_keys", "after_begin"),
    b"run": ("tokens", "at_prefix"),
}
_ASSIGNMENT = ("assignments", "after_name")
_loaded: dict[bytes, Callable[[Scan, int], None]] = {}

_TOKEN_CHARACTERS = shape_table(DIGITS + LOWER + UPPER + b"_-")
_LONG_RUN = b"a" * SHORTEST_RUN


def find_secrets(data: bytes) -> list[Span]:
    """The byte spans of the secret values in a text: sorted, disjoint, and on character boundaries."""
    places = _token_places(data)
    folded = data.translate(_FOLD)
    word = _TRIGGER.search(folded)
    while word:
        at = word.start()
        places.append((b"PEM" if data.startswith(b"PRIVATE KEY", at - 8) else word[0][:3], at))
        word = _TRIGGER.search(folded, at + 1)
    if not places:
        return []
    scan = Scan(data)
    for trigger, at in places:
        (_loaded.get(trigger) or _load(trigger))(scan, at)
    return _merged(data, scan.spans) if scan.spans else []


def _token_places(data: bytes) -> list[tuple[bytes, int]]:
    shape = data.translate(_TOKEN_CHARACTERS)
    starts = []
    start = shape.find(_LONG_RUN)
    while start >= 0:
        starts.append(start)
        start = shape.find(_LONG_RUN, shape.find(b" ", start) % (len(shape) + 1))
    # A token that was cut may be short.
    cut = data.find(ELLIPSIS) if 0xE2 in data else -1
    while cut >= 0:
        starts.append(shape.rfind(b" ", 0, cut) + 1)
        cut = data.find(ELLIPSIS, cut + 1)
    starts.append(shape.rfind(b" ") + 1)
    places = []
    for start in starts:
        if (at := token_start(data, start)) >= 0:
            places.append((b"run", at))
    return places


def _load(trigger: bytes) -> Callable[[Scan, int], None]:
    module, function = _RULES.get(trigger, _ASSIGNMENT)
    __import__(name := f"chatvault.masking.{module}")
    _loaded[trigger] = getattr(sys.modules[name], function)
    return _loaded[trigger]


def _merged(data: bytes, spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        # A rule's limit on length may fall inside a character.
        for _ in range(3):
            end += end < len(data) and data[end] & 0xC0 == 0x80
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
