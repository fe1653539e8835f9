"""What a word is, with its signs and parts. Indexing, queries and snippets all ask here, so they agree."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from chatvault.index.arrays import Array, ranges

# What a word is. Indexing, queries and snippets all ask here, so they cannot disagree. A word is a run of letters,
# digits, marks and underscores. In a script written without spaces, each character starts one word: itself and the next
# character, or itself alone at the end of the run. No Python code runs per word.

_SEPARATOR, _LETTER, _UNSPACED, _EXTENDER = range(4)
_CLASS_BITS, _FOLDS, _SEEN = 3, 4, 8
_CASE_BIT, _SMALL_A, _ALPHABET, _ZERO, _TEN, _LOW_LINE = np.array([32, 97, 26, 48, 10, 95], np.uint8)
UNSPACED_BLOCKS = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1100, 0x11FF),  # Hangul jamo
    (0x1780, 0x17FF),  # Khmer
    (0x3000, 0x9FFF),  # kana, Han
    (0xAC00, 0xD7FF),  # Hangul, whose particles attach to their words
    (0xF900, 0xFAFF),  # Han
    (0xFF66, 0xFFDC),  # half-width kana and Hangul
    (0x20000, 0x3FFFF),  # Han
)
# These complete the character before them: Hangul vowels and finals, and kana voicing marks.
_EXTENDER_BLOCKS = ((0x1160, 0x11FF), (0x3099, 0x309A), (0xFF9E, 0xFF9F))
_VARIATION_SELECTORS = ((0xFE00, 0xFE0F), (0xE0100, 0xE01EF))
# Accents of Latin, Greek and Cyrillic, and the optional vowels of Hebrew and Arabic. Other scripts need their marks.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670]+")
_UNDECOMPOSED = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
_SAFE_CUT = re.compile(rb"[\t\n\r ,;:\"/]|\xe3\x80[\x81\x82]")

# Filled as characters are met, since classifying all of Unicode would add a second to start-up.
_traits = np.zeros(0x110000, np.uint8)


def find_words(data: bytes) -> tuple[Array, Array]:
    """The byte offsets at which each word of a UTF-8 text starts and ends."""
    raw, letters = np.frombuffer(data, np.uint8), np.zeros(len(data) + 2, bool)
    np.less((raw | _CASE_BIT) - _SMALL_A, _ALPHABET, out=letters[1:-1])
    letters[1:-1] |= (raw - _ZERO < _TEN) | (raw == _LOW_LINE)
    pairs = None if data.isascii() else _mark_other_scripts(data, letters[1:])
    edges = (letters[1:] != letters[:-1]).nonzero()[0]
    starts, ends = edges[0::2], edges[1::2]
    if pairs is None:
        return np.ascontiguousarray(starts), np.ascontiguousarray(ends)
    starts, ends = np.concatenate((starts, pairs[0])), np.concatenate((ends, pairs[1]))
    order = starts.argsort(kind="stable")
    return starts[order], ends[order]


def fold(text: str) -> str:
    """Drop the differences of case, accent and Unicode form."""
    if text.isascii():
        return text.lower()
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _UNDECOMPOSED.items():
        text = text.replace(letter, plain)
    return unicodedata.normalize("NFC", text)


def unfolded_characters(data: bytes) -> Array:
    """The offsets of the characters outside ASCII that `fold` may change. For other text, `bytes.lower` is enough."""
    leads, traits = _other_characters(data)
    return leads.compress(traits & _FOLDS)


def is_unspaced(character: str) -> bool:
    return not character.isascii() and _classify(ord(character)) >= _UNSPACED


def next_safe_cut(data: bytes, start: int) -> int:
    """The first offset from `start` at which the text can be cut without changing its words."""
    found = _SAFE_CUT.search(data, start)
    return found.end() if found else len(data)


def _classify(code: int) -> int:
    def within(blocks: tuple[tuple[int, int], ...]) -> bool:
        return any(first <= code <= last for first, last in blocks)

    if unicodedata.category(chr(code))[0] not in "LNM" or within(_VARIATION_SELECTORS):
        return _SEPARATOR
    if within(_EXTENDER_BLOCKS):
        return _EXTENDER
    return _UNSPACED if within(UNSPACED_BLOCKS) else _LETTER


def _other_characters(data: bytes) -> tuple[Array, Array]:
    """The offset and the traits of each character outside ASCII."""
    raw = np.frombuffer(data, np.uint8)
    places = (raw > 127).nonzero()[0]
    others = raw.take(places)
    leads = places.compress(others >= 0xC0)
    codes = np.frombuffer(others.tobytes().decode().encode("utf-32-le"), np.uint32)
    traits = _traits.take(codes)
    if not traits.all():
        for code in set(codes[traits == 0].tolist()):
            kind, character = _classify(code), chr(code)
            # A mark may compose with the character before it.
            folds = fold(character) != character or kind == _EXTENDER or unicodedata.category(character)[0] == "M"
            _traits[code] = _SEEN | kind | folds * _FOLDS
        traits = _traits.take(codes)
    return leads, traits


def _mark_other_scripts(data: bytes, letters: Array) -> tuple[Array, Array] | None:
    """Set `letters` for the bytes of letters outside ASCII, and return the words of unspaced scripts, if any."""
    raw = np.frombuffer(data, np.uint8)
    leads, traits = _other_characters(data)
    classes, lead_bytes = traits & _CLASS_BITS, raw.take(leads)
    sizes = (lead_bytes >= 0xE0).view(np.uint8) + (lead_bytes >= 0xF0).view(np.uint8) + np.uint8(2)

    # Treat them all like the majority, and then visit only the exceptions.
    spaced = classes == _LETTER
    mostly_letters = 2 * np.count_nonzero(spaced) > len(spaced)
    if mostly_letters:
        letters[:-1] |= raw > 127
    exceptions = (spaced != mostly_letters).nonzero()[0]
    letters[ranges(leads.take(exceptions), sizes.take(exceptions))] = not mostly_letters

    unspaced = classes >= _UNSPACED
    if not unspaced.any():
        return None
    starts = leads[unspaced]
    ends = starts + sizes[unspaced]
    begins = np.ones(len(starts) + 1, bool)
    begins[1:-1] = (classes[unspaced][1:] == _UNSPACED) | (starts[1:] != ends[:-1])
    starts, ends = starts[begins[:-1]], ends[begins[1:]]
    ends[:-1] = np.where(ends[:-1] == starts[1:], ends[1:], ends[:-1])
    return starts, ends


# Punctuation that makes another word of a word, as in `c++`, `#412` and `--force`. Each sign is a key of its own,
# listing the addresses of the words that carry it.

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
