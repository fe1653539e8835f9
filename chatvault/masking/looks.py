"""Judges a value by its looks: drawn at random, standing in for a secret, or made of words."""

import re

from chatvault.masking.reach import DIGITS

_PLACEHOLDER_PARTS = (
    b"*** xxxx ... your_ your- example placeholder redacted changeme change_me change-me changethis change-this "
    b"replace_ replace- replaceme insert_ insert- _here -here dummy \xe2\x80\xa2"
).split()
_WORD = re.compile(rb"[A-Z]?[a-z]{3,}|(?<![A-Za-z0-9])(?:[A-Z]{2,}|[a-z]{1,2}|[0-9]+)(?![A-Za-z0-9])|[-_./: ]")
_NUMBER_INSIDE = re.compile(rb"[0-9][A-Za-z]")


def is_placeholder(value: bytes) -> bool:
    lowered = value.lower()
    return any(lowered.find(part) >= 0 for part in _PLACEHOLDER_PARTS) or (len(value) > 5 and len(set(value)) < 3)


def has_digit(value: bytes) -> bool:
    return len(value.translate(None, DIGITS)) < len(value)


def is_random(value: bytes) -> bool:
    """Whether a value is unlike the names that people make, in snake case, camel case or any other."""
    if len(_NUMBER_INSIDE.findall(value)) >= 3 + len(value) // 40:
        return True
    if value.isalpha() and (value.islower() or value.isupper()):
        return len(value) >= 24
    return len(_WORD.sub(b"", value)) > 0.3 * len(value)
