"""Finds the places where a secret may be, and hands each to its rule.

A sieve finds the telltale words of a long text, so that the rest costs no Python code. A rule's module is
imported, and its patterns compiled, when its first trigger is seen.
"""

import re
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cache, lru_cache
from itertools import accumulate

from chatvault.masking.names import FOREIGN, TELLING_STEMS, TELLING_WORDS, Holds, suggests
from chatvault.masking.prefixes import FIRST_WORDS, WORD_STARTS
from chatvault.masking.scan import DIGITS, LOWER, UPPER, WORD, Scan, Span
from chatvault.masking.sieve import Sieve, Spellings, signs


class Rule(tuple[str, str], Enum):
    """Each names a module and a function."""

    NAME = "assignments", "after_name"
    FOREIGN_NAME = "assignments", "after_foreign_name"
    VALUE = "tokens", "at_word"
    COOKIE = "cookies", "after_header"
    AT_SIGN = "addresses", "before_host"
    SCHEME = "addresses", "after_scheme"
    WEBHOOK = "addresses", "at_webhook"
    SIGNATURE = "addresses", "at_signature"
    FLAG = "commands", "after_flag"
    CLIENT = "commands", "after_client"
    CURL = "commands", "after_curl"
    SQL = "commands", "after_identified"
    PORT = "tables", "after_port"
    PEM = "private_keys", "at_boundary"
    PUTTY = "private_keys", "after_putty_header"


_RULES_OF_WORDS = {
    word: rule
    for rule, words in {
        Rule.COOKIE: b"cookie cookies Cookie Cookies COOKIE",
        Rule.SCHEME: b"postgres postgresql mongodb srv redis rediss amqp amqps",
        Rule.WEBHOOK: b"slack discord discordapp",
        Rule.SIGNATURE: b"sig signature Signature",
        Rule.CLIENT: b"mysql mysqldump mysqladmin mysqlsh mariadb redis valkey",
        Rule.CURL: b"curl",
        Rule.SQL: b"identified IDENTIFIED Identified",
        Rule.PEM: b"PRIVATE",
        Rule.PUTTY: b"Private",
    }.items()
    for word in words.split()
}
_SHAPES = bytes.maketrans(DIGITS + LOWER + UPPER, b"0" * 10 + b"a" * 26 + b"A" * 26)
_WORD = re.compile(rb"\w+")
_LONGEST_NAME = 64
_JUDGED = 256  # bytes of a word
_SHORT = 2000  # up to here the sieve's cost is all in its calls
# Each group is named after a rule, and stands where that rule begins.
_SIGN = re.compile(rb'(?P<AT_SIGN>)(?<=[^\0- "])@[^\0- ]| -(?P<FLAG>)[pPwuU] |:(?P<PORT>)\d{4}:|(?P<VALUE>)\d[!#$]')
_SIGN_START = re.compile(rb"[@ :\d](?:(?<=@)|(?=-. |\d{4}:|[!#$]))")
_WORDS_ALONE = bytes(byte if byte in WORD else 32 for byte in range(256))
_FOREIGN = tuple({form.encode() for stem in FOREIGN for form in (stem, stem.capitalize(), stem.upper())})
# From the first character outside ASCII. In a script without spaces, a word of the index has only two.
_FOREIGN_HEADS = {stem.lstrip(LOWER + UPPER)[:6] for stem in _FOREIGN}


def find_secrets(data: bytes) -> list[Span]:
    """The byte spans of the secret values in a text: sorted, disjoint, and on character boundaries."""
    return secrets_in([data]).get(0, [])


def secrets_in(texts: Sequence[bytes], spellings: Spellings | None = None) -> dict[int, list[Span]]:
    """Those of each text that has any, by its place. The texts' `spellings` only save time."""
    starts = [0, *accumulate(len(text) + 1 for text in texts)]
    triggers = defaultdict(list)
    for at, rule in _triggers(spellings.joined if spellings else b"\n".join(texts), spellings):
        place = bisect_right(starts, at) - 1
        triggers[place].append((at - starts[place], rule))
    found = {}
    for place, own in triggers.items():
        scan = Scan(texts[place])
        for at, rule in sorted(own):
            # A word that lies well within a secret begins no other.
            if not (scan.spans and scan.spans[-1][0] < at < scan.spans[-1][1] - _LONGEST_NAME):
                _function(rule)(scan, at)
        if scan.spans:
            found[place] = _merged(scan.data, scan.spans)
    return found


def _triggers(data: bytes, spellings: Spellings | None) -> Iterator[tuple[int, Rule]]:
    words = list(_in_words(spellings.distinct if spellings else data))
    if spellings:
        words.sort()
        words = [(at, words[number][1]) for at, number in spellings.uses([at for at, _ in words])]
    yield from (found for found in words if found[1] is not Rule.FOREIGN_NAME or data.startswith(_FOREIGN, found[0]))
    for at in signs(data) if len(data) > _SHORT else (found.start() for found in _SIGN_START.finditer(data)):
        if (sign := _SIGN.match(data, at)) and sign.lastgroup:
            yield sign.start(sign.lastgroup), Rule[sign.lastgroup]


def _in_words(data: bytes) -> Iterator[tuple[int, Rule]]:
    """The triggers that a word is, wherever it stands. Of a foreign name, only the beginning is seen."""
    for start, end in _sieved_words(data) if len(data) > _SHORT else _all_words(data):
        for rule in _rules_of(data[start : min(end, start + _JUDGED)]):
            yield start, rule
    for at in _sieve().foreign(data) if len(data) > _SHORT or _may_be_foreign(data) else ():
        start = at - len(before := data[max(0, at - 12) : at]) + len(before.rstrip(LOWER + UPPER))
        yield from ((own, Rule.FOREIGN_NAME) for own in {start, at})


def _sieved_words(data: bytes) -> Iterator[Span]:
    words, end = data.translate(_WORDS_ALONE) + b" ", 0
    for at in _sieve().words(data):
        if at >= end:
            end = words.find(b" ", at)
            yield words.rfind(b" ", 0, at) + 1, end


def _all_words(data: bytes) -> Iterator[Span]:
    if telling := {word for word in set(data.translate(_WORDS_ALONE).split()) if _rules_of(word[:_JUDGED])}:
        yield from (word.span() for word in _WORD.finditer(data) if word[0] in telling)


def _may_be_foreign(data: bytes) -> bool:
    return not data.isascii() and any(head in data for head in _FOREIGN_HEADS)


@cache
def _sieve() -> Sieve:
    """It lets through every word that has a rule."""
    names = {*TELLING_WORDS, *map(bytes.lower, _RULES_OF_WORDS)}
    escaped = [letter + name for letter in (b"n", b"t") for name in names]
    parts, endings = ([word + plural for word in own for plural in (b"", b"s")] for own in (names, TELLING_STEMS))
    firsts = [word.lower() for word in FIRST_WORDS if word.isalpha()]
    beginnings = [*WORD_STARTS, *(word for word in FIRST_WORDS if not word.isalpha())]
    return Sieve([*parts, *escaped, *firsts], endings, beginnings, _FOREIGN_HEADS)


@lru_cache(maxsize=1 << 14)
def _rules_of(word: bytes) -> tuple[Rule, ...]:
    rules = [rule] if (rule := _RULES_OF_WORDS.get(word) or _RULES_OF_WORDS.get(word.removeprefix(b"n"))) else []
    if word == b"mysql":
        rules.append(Rule.SCHEME)
    if _may_be_value(word):
        rules.append(Rule.VALUE)
    # The letter of an escaped line break may be stuck to a name.
    if len(word) <= _LONGEST_NAME and (
        suggests(word) is not Holds.NOTHING or (word[0] in b"nt" and word[1:] in TELLING_WORDS)
    ):
        rules.append(Rule.NAME)
    return tuple(rules)


def _may_be_value(word: bytes) -> bool:
    if word in FIRST_WORDS or word.startswith(WORD_STARTS):
        return True
    shape = word.translate(_SHAPES)
    if b"0" in shape:
        return (b"A" in shape and b"a" in shape) or (
            len(word) >= 20 and len(word) not in (40, 64) and not word.isdigit()
        )
    return shape.count(b"aAA") + shape.count(b"AaA") >= 2


@cache
def _function(rule: Rule) -> Callable[[Scan, int], None]:
    module, name = rule.value
    __import__(path := f"chatvault.masking.{module}")
    function: Callable[[Scan, int], None] = getattr(sys.modules[path], name)
    return function


def _merged(data: bytes, spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        # A rule's limit on length may fall inside a character.
        for _ in range(3):
            start -= start > 0 and data[start] & 0xC0 == 0x80
            end += end < len(data) and data[end] & 0xC0 == 0x80
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
