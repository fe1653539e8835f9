"""Vocabularies with a real head and a long made-up tail. They depend on no seed: a language is the same for all."""

# ruff: noqa: SIM905 - the formatter would give each word of a list literal a line

from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from chatvault.bench.synthetic import wordlists

Strings = NDArray[np.object_]
Ranks = NDArray[np.int64]


def strings(items: Iterable[str]) -> Strings:
    return np.array(list(items), dtype=object)


def zipf(rng: np.random.Generator, size: int, count: int, flatness: float = 3.0) -> Ranks:
    """Draw `count` ranks below `size` by the Zipf-Mandelbrot law. More `flatness` evens out the first ranks."""
    # With the exponent 1.25, the inverse of the distribution is a fourth power, which needs no slow `pow`.
    roots = rng.uniform((size + flatness - 0.01) ** -0.25, flatness**-0.25, count)
    return (1 / np.square(np.square(roots)) - flatness).astype(np.int64)


@cache
def english() -> dict[str, Strings]:
    """Words by the slot they fill. The forms of one word have the same rank."""
    rng = np.random.default_rng(1)
    onsets = "t s r l m n d c p b f v g h st tr pr k w br cl ch sh gr pl sp fl j dr th z".split()
    vowels = "e a i o u ea ou io ai oo y".split()
    codas = ["", *"n r t l s m nt st ck nd x ng ct rm sh mp".split()]
    syllable = (onsets, vowels)
    stems = _compose(rng, 170_000, [syllable * 2, syllable * 2, syllable * 3], codas)
    nouns = wordlists.NOUNS + stems[: len(stems) * 2 // 3]
    verbs = wordlists.VERBS + stems[len(stems) * 2 // 3 :]
    endings = ("al", "ive", "ous", "able", "ic", "less")
    adjectives = wordlists.ADJECTIVES + [stem + endings[i % 6] for i, stem in enumerate(stems[::8])]
    return {
        "noun": strings(nouns),
        "nouns": strings(map(_with_s, nouns)),
        "verb": strings(verbs),
        "verbs": strings(map(_with_s, verbs)),
        "verbed": strings(verb[:-1] + "ied" if verb[-1] == "y" else verb.removesuffix("e") + "ed" for verb in verbs),
        "verbing": strings(verb.removesuffix("e") + "ing" for verb in verbs),
        "adj": strings(adjectives),
    }


@cache
def foreign(script: str) -> tuple[Strings, Strings]:
    """The content words and the linking words of a script other than Latin."""
    make, links = _FOREIGN[script]
    return strings(make(np.random.default_rng(2))), strings(links)


def _with_s(word: str) -> str:
    if word.endswith(("s", "x", "sh", "ch")):
        return word + "es"
    return word[:-1] + "ies" if word[-1] == "y" and word[-2] not in "aeo" else word + "s"


def _compose(
    rng: np.random.Generator,
    count: int,
    shapes: Sequence[Sequence[Sequence[str]]],
    endings: Sequence[str] = ("",),
    flatness: float = 8.0,
) -> list[str]:
    """Up to `count` distinct words. A shape lists the alphabet of each place; early letters are the common ones."""
    words: list[str] = []
    for shape in shapes:
        places = [strings(part)[zipf(rng, len(part), count // len(shapes), flatness)] for part in (*shape, endings)]
        words += reduce(np.add, places).tolist()
    return list(dict.fromkeys(strings(words)[rng.permutation(len(words))].tolist()))


def _han(rng: np.random.Generator, real_words: list[str], count: int) -> list[str]:
    real = [character for character in "".join(real_words) if "一" <= character <= "龥"]
    return list(dict.fromkeys(real + [chr(0x4E00 + code) for code in rng.permutation(20_900)[:count].tolist()]))


def _chinese(rng: np.random.Generator) -> list[str]:
    han = _han(rng, wordlists.CHINESE_WORDS, 6000)
    return wordlists.CHINESE_WORDS + _compose(rng, 150_000, [[han] * n for n in (1, 2, 2, 2, 2, 3, 4)], flatness=150)


def _japanese(rng: np.random.Generator) -> list[str]:
    kanji = _han(rng, wordlists.JAPANESE_WORDS, 2800)
    katakana = "スルトラリイクッシタレアドプフロマテコカジバメデグサセブパムオナビニキチポ"
    hiragana = "いるしたてかなれらすくりまきっうめけえみわつさ"
    shapes: list[list[Sequence[str]]] = [[kanji] * 2] * 3
    shapes += [[kanji] * 3, [kanji, hiragana, hiragana], [katakana, "ーンイ", katakana, katakana], [hiragana] * 3]
    return wordlists.JAPANESE_WORDS + _compose(rng, 120_000, shapes, flatness=80)


def _russian(rng: np.random.Generator) -> list[str]:
    consonants = "н т с р в л к м д п пр ст з б г ч ж х ш тр ц щ ф".split()
    syllable = (consonants, "оеаиуыяёю")
    stems = _compose(rng, 50_000, [syllable, syllable * 2, syllable * 2, syllable * 3], consonants)
    endings = ["", *"а ы ом е ов ами ить ает ый ого ение ая ует или ости".split()]
    forms = [stem + endings[(i + 3 * form) % len(endings)] for i, stem in enumerate(stems) for form in range(5)]
    return wordlists.RUSSIAN_WORDS + forms


_FOREIGN: dict[str, tuple[Callable[[np.random.Generator], list[str]], list[str]]] = {
    "chinese": (_chinese, wordlists.CHINESE_LINKS),
    "japanese": (_japanese, wordlists.JAPANESE_LINKS),
    "russian": (_russian, wordlists.RUSSIAN_LINKS),
}
