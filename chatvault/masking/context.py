"""For those who take a text apart before it is masked. A secret is often known only by what stands around it."""

from functools import lru_cache

from chatvault.masking import mask_text

_NAME_CHARS = 40
_SAMPLE = "id=q7Lm2Xv9Tb4Kd8Wz3Hs6Np1R"  # passes for a password, a token and a cookie


@lru_cache(maxsize=4096)
def may_name_secret(name: str) -> bool:
    return mask_named(name, _SAMPLE) != _SAMPLE


def named(name: str, value: str) -> str:
    """A field of JSON as a line of text."""
    quote = next((quote for quote in "\"'`" if quote not in value), '"')
    return f"{name[-_NAME_CHARS:]}: {quote}{value}{quote}"


def mask_named(name: str, value: str) -> str:
    """The value of a field, masked as it would be beside its name."""
    return mask_text(named(name, value))[-1 - len(value) : -1]


def needs_name(name: str, value: str) -> bool:
    """Whether a secret in the value would show without the name."""
    return may_name_secret(name) and first_exposed(mask_text(value), mask_named(name, value)) >= 0


def first_exposed(shown: str, due: str) -> int:
    """Of two maskings of one text, the first place that only `due` hides, or -1."""
    if shown == due:
        return -1
    return next((at for at, pair in enumerate(zip(shown, due, strict=False)) if pair[0] != "*" == pair[1]), -1)
