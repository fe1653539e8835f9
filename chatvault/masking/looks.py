"""Judges a value by its looks: drawn at random, standing in for a secret, or made of words."""

from chatvault.masking.patterns import pattern
from chatvault.masking.reach import DIGITS

_PLACEHOLDER = pattern(
    rb"\*\*\*|xxxxx|[-_]xxx+$|\.\.\.|\xe2\x80\xa2|(?<![a-z0-9])your[-_a-z]{3}|example|placeholder|redacted|dummy|[-_]here"
    rb"|(?:change|replace)[-_]?(?:me|this|with)|insert[-_]"
)
_WORD = pattern(rb"[A-Z]?[a-z]{3,}|(?<![A-Za-z0-9])(?:[A-Z]{2,}|[a-z]{1,2}|[0-9]+)(?![A-Za-z0-9])|[-_./: ]")
_NUMBER_INSIDE = pattern(rb"[0-9][A-Za-z]")


def is_placeholder(value: bytes) -> bool:
    lowered = value.lower()
    return bool(_PLACEHOLDER.search(lowered)) or (len(value) > 2 and len(set(lowered)) == 1)


def has_digit(value: bytes) -> bool:
    return len(value.translate(None, DIGITS)) < len(value)


def is_random(value: bytes) -> bool:
    """Whether a value is unlike the names that people make, in snake case, camel case or any other."""
    if len(_NUMBER_INSIDE.findall(value)) >= 3 + len(value) // 40:
        return True
    if value.isalpha() and (value.islower() or value.isupper()):
        return len(value) >= 24
    return len(_WORD.sub(b"", value)) > 0.3 * len(value)
