"""Splits identifiers such as `getUserProfile`, `HTTPServer` and `max_retry_count` into their parts."""

import numpy as np

from chatvault.index.arrays import Array

MIN_PART = 2
_GAP, _UNDERSCORE, _DIGIT, _LOWER, _UPPER = range(5)


def _class_of(code: int) -> int:
    character = chr(code)
    if code > 127 or character.islower():
        return _LOWER
    if character.isupper():
        return _UPPER
    return _DIGIT if character.isdigit() else _UNDERSCORE if character == "_" else _GAP


_CLASSES = bytes(map(_class_of, range(256)))


def find_parts(data: bytes) -> tuple[Array, Array, Array]:
    """Where each part starts and ends, and where a capital starts one inside a word, in words set apart by gaps.

    A word that is no identifier has no parts. Digits stay with their letters, or every hash would fall to pieces.
    """
    classes = np.frombuffer(b"\0%b\0" % data.translate(_CLASSES), np.uint8)
    before, here, after = classes[:-2], classes[1:-1], classes[2:]
    hump = (here == _UPPER) & ((before == _LOWER) | ((before >= _DIGIT) & (after == _LOWER)))
    inside = here >= _DIGIT
    last = inside & (after < _DIGIT)
    last[:-1] |= hump[1:]
    starts, ends = (hump | (inside & (before < _DIGIT))).nonzero()[0], last.nonzero()[0] + 1
    whole = (classes[starts] == _GAP) & (classes[ends + 1] == _GAP)
    wanted = ~whole & (ends - starts >= MIN_PART)
    return starts[wanted], ends[wanted], hump.nonzero()[0]


def parts_of(word: str) -> list[str]:
    if word.isalnum() and word[1:].islower():
        return []
    data = word.encode()
    starts, ends, _ = find_parts(data)
    return [data[start:end].decode() for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
