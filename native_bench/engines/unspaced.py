"""Lets a tokenizer that splits at separators find words in Chinese and Japanese.

Each character becomes a token, and a run is searched as a phrase, so it matches as a substring. The built-in choices
are worse: tantivy's n-grams have no positions, its regex tokenizer doubles the time to index, and FTS5's trigrams
cannot find a word of two characters. Unlike in chatvault, a run also matches across punctuation.
"""

import re

GAP = "\x1f"
_FIRST, _LAST = "\u3000", "\u9fff"
_ANY = re.compile(f"[{_FIRST}-{_LAST}]")
WORD = re.compile(rf"(?:(?=\w)[{_FIRST}-{_LAST}])+|[^\W{_FIRST}-{_LAST}]+")


def spaced(texts: list[str]) -> list[str]:
    """The texts, with a `GAP` on both sides of each such character."""
    places = [place for place, text in enumerate(texts) if not text.isascii() and _ANY.search(text)]
    if not places:
        return texts
    import numpy as np  # a Latin history is spared this import

    joined = "\0".join(texts[place].replace("\0", " ") for place in places)
    codes = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
    unspaced = (codes >= ord(_FIRST)) & (codes <= ord(_LAST))
    gapped = np.insert(codes, (unspaced[1:] | unspaced[:-1]).nonzero()[0] + 1, ord(GAP))
    result = texts.copy()
    for place, text in zip(places, gapped.tobytes().decode("utf-32-le").split("\0"), strict=True):
        result[place] = text
    return result
