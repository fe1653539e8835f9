"""The obviously right search: look at every character of every text. It shares no code with the index."""

import unicodedata


def _is_unspaced(character):
    return unicodedata.name(character, "").startswith(("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI"))


def _folded(word):
    letters = unicodedata.normalize("NFKD", word).casefold()
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def units(text):
    """Pairs of a word or unspaced character, and whether it touches the unspaced character before it."""
    found, word, touching = [], "", False
    for character in text + " ":
        is_letter = character == "_" or unicodedata.category(character)[0] in "LNM"
        if is_letter and not _is_unspaced(character):
            word, touching = word + character, False
            continue
        if word:
            found.append((_folded(word), False))
            word = ""
        if is_letter:
            found.append((character, touching))
        touching = is_letter
    return found


def _occurrences(needle, haystack):
    return sum(
        all(
            word == other and (touches or not must)
            for (word, must), (other, touches) in zip(needle, haystack[start : start + len(needle)], strict=True)
        )
        for start in range(len(haystack) - len(needle) + 1)
        if haystack[start][0] == needle[0][0]
    )


def match_count(query, mode, texts):
    """How often the query occurs in a conversation's texts, each given as its `units`; 0 if it does not match."""
    needles = []
    for unit in units(query):
        if needles and (unit[1] or mode == "phrase"):
            needles[-1] += (unit,)
        else:
            needles.append((unit,))
    counts = [sum(_occurrences(needle, text) for text in texts) for needle in set(needles)]
    return 0 if mode == "all" and not all(counts) else sum(counts)
