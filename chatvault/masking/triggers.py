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


# `re` skips quickly to where a pattern may start only if it starts with one fixed byte. So case is folded, and one
# letter of each word becomes `k`: four times faster than a choice of the plain words. Rules look at the real text.
_FOLD = bytes.maketrans(UPPER + b"bcpqu:&", LOWER.translate(bytes.maketrans(b"bcpqu", b"kkkkk")) + b"kkkkkkk")
_TRIGGER = re.compile(
    rb"k(?:ey[^sw).\]]|en(?<=token)[^si).\]]|ass[^e\n]|w[d=]"  # key, token, pass, pwd, pw=
    rb"|ret(?<=sekret)|reden|th(?<=akth)(?!or[^i])|earer"  # secret, credential, auth, bearer
    rb"|ie(?<=ookie)|//|\\/|sig(?:=|natkre=)|x-(?:amz|goog)-sig|rivate-l"  # and those in the table below
    rb"| (?:(?<= -k )|-(?<=iadk -))|ser(?<=-kser)|y(?<=fied ky)|l(?<=myskl)|li(?<=s-kli))"
)
_ASSIGNMENT = ("assignments", "after_name")
# By the first three bytes of a trigger, the module and function of its rule, unless that is the one above.
_RULES = {
    b"kie": ("cookies", "after_header"),  # cookie
    b"k//": ("addresses", "after_scheme"),  # ://
    b"k\\/": ("addresses", "after_scheme"),  # the same, escaped
    b"ksi": ("addresses", "at_signature"),  # &sig=
    b"kx-": ("addresses", "at_signature"),  # &X-Amz-Signature=
    b"k ": ("commands", "after_flag"),  # -u, -p
    b"k -": ("commands", "after_client"),  # mariadb
    b"kse": ("commands", "after_flag"),  # --user
    b"ky": ("commands", "after_identified_by"),
    b"kl": ("commands", "after_client"),  # mysql
    b"kli": ("commands", "after_client"),  # redis-cli
    b"kri": ("private_keys", "after_putty_header"),  # Private-Lines
    b"PEM": ("private_keys", "at_boundary"),
    b"run": ("tokens", "at_prefix"),
}
_loaded: dict[bytes, Callable[[Scan, int], None]] = {}

_TOKEN_CHARACTERS = shape_table(DIGITS + LOWER + UPPER + b"_-")
# Searched for backwards, the space lets `rfind` skip the needle's whole length at each short word.
_LONG_RUN = b" " + b"a" * SHORTEST_RUN


def find_secrets(data: bytes) -> list[Span]:
    """The byte spans of the secret values in a text: sorted, disjoint, and on character boundaries."""
    return secrets_triggered(data, len(data))


def secrets_triggered(data: bytes, limit: int) -> list[Span]:
    """The secrets whose triggers end before `limit`."""
    places = _token_places(data, limit)
    folded = data.translate(_FOLD)
    word = _TRIGGER.search(folded, 0, limit)
    while word:
        at = word.start()
        places.append((at, b"PEM" if data[at - 8 : at + 3] == b"PRIVATE KEY" else word[0][:3]))
        word = _TRIGGER.search(folded, at + 1, limit)
    if not places:
        return []
    scan = Scan(data)
    for at, trigger in sorted(places):
        (_loaded.get(trigger) or _load(trigger))(scan, at)
    return _merged(data, scan.spans) if scan.spans else []


def _token_places(data: bytes, limit: int) -> list[tuple[int, bytes]]:
    # With a space in front, a run starts in `data` where the space before it is in `shape`.
    shape = b" " + data.translate(_TOKEN_CHARACTERS)
    # A token that was cut, by the end of the text or by an ellipsis, may be short.
    starts = [shape.rfind(32)] if limit >= len(data) else []
    if 0xE2 in data:
        cut = limit
        while (cut := data.rfind(ELLIPSIS, 0, cut)) >= 0:
            starts.append(shape.rfind(32, 0, cut + 1))
    while (limit := shape.rfind(_LONG_RUN, 0, limit)) >= 0:
        starts.append(limit)
    places = []
    for start in starts:
        if (at := token_start(data, start)) >= 0:
            places.append((at, b"run"))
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
