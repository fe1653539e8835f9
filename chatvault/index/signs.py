"""Punctuation that makes another word of a word, as in `c++`, `#412` and `--force`.

Each sign is a key of its own, listing the addresses of the words that carry it.
"""

from collections.abc import Iterator

import numpy as np

from chatvault.index.arrays import Array

_BEFORE = (b"#", b"@", b"$", b"--")
_AFTER = (b"++", b"#")


def find_signs(padded: bytes, starts: Array, ends: Array) -> Iterator[tuple[bytes, Array]]:
    """Each sign's key and the words that carry it. The text ends in zeros, which a word at offset 0 sees before it."""
    text = np.frombuffer(padded, np.uint8)
    for side, signs, places, step in ((b"<", _BEFORE, starts - 1, -1), (b">", _AFTER, ends, 1)):
        neighbours = text.take(places)
        for sign in signs:
            words = (neighbours == sign[0]).nonzero()[0]
            if len(sign) == 2:
                words = words[text.take(places[words] + step) == sign[1]]
            if len(words):
                yield b"\1" + side + sign, words
