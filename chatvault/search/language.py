"""What ranking knows of language: which words say little, and which are forms of one another.

Forms are generated from the query and looked up, so the index holds words only as written.
"""

import threading
from functools import lru_cache
from itertools import chain, compress, filterfalse

import Stemmer

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being between both but by can could d
    did didn do does doesn doing don during each for from had has have having he her here hers him his how i if in into
    is isn it its just ll m may me might more most much must my no nor not of on once only or other our ours out over re
    s same shall she should so some such t than that the their theirs them then there these they this those through to
    too until us ve very was wasn we were what when where which while who whom whose why will with would you your
    """.split()  # noqa: SIM905
)

_ENGLISH_ENDINGS = """
    e s es d ed ing ings ly ely ion ions ation ations ate ates ated ating ator ators er ers or ors al als ally ic ical
    ive ives ative ity ities ize izes ized izing ization ment ments ement ements ness ful ous able ible ability ance
    ence ences ant ants ent ents ency encies y ies ied ism
    """.split()  # noqa: SIM905
# After a doubled last letter, or in place of an e or an i.
_DOUBLING_ENDINGS = ["ed", "ing", "ings"]
_OTHER_ENDINGS = {"e": _ENGLISH_ENDINGS, "l": _ENGLISH_ENDINGS, "i": ["y", "ying"]}
_RUSSIAN_ENDINGS = """
    а я о е ы и у ю ь й ой ей ом ем ам ям ах ях ов ев ами ями ия ие ии ию ий ием иям иях ый ая яя ое ее ые ую юю ого его
    ому ему ым им ых их ыми ими ть ить ать ять еть ет ит ут ют ат ят ешь ишь л ла ло ли ил ила ило или ал ала ало али
    ен ена ено ены ться ется ится лся лась лось лись
    """.split()  # noqa: SIM905
_IRREGULAR = """
    began begun begin|bought buy|broke broken break|brought bring|built build|came come|caught catch|children child
    |chose chosen choose|drew drawn draw|drove driven drive|ate eaten eat|fell fallen fall|felt feel|flew flown fly
    |forgot forgotten forget|found find|froze frozen freeze|gave given give|got gotten get|grew grown grow|heard hear
    |held hold|hid hidden hide|hung hang|indices index|kept keep|knew known know|led lead|lost lose|made make|meant mean
    |met meet|paid pay|ran run|rewrote rewritten rewrite|rode ridden ride|said say|sang sung sing|saw seen see|sent send
    |shot shoot|shown show|slept sleep|sold sell|spent spend|spoke spoken speak|stood stand|stuck stick|swam swim
    |taught teach|thought think|threw thrown throw|told tell|took taken take|understood understand|went gone go
    |woke wake|won win|wore worn wear|wrote written write
    """
_FAMILIES = {word: family.split() for family in _IRREGULAR.split("|") for word in family.split()}

_stemmers = threading.local()  # a stemmer keeps state


@lru_cache(maxsize=1024)  # about 3 KB each
def other_forms(word: str) -> tuple[str, ...]:
    """Spellings with the same stem as a folded word, whether or not anyone has used them."""
    if len(word) < 2 or len(word) > 24 or not word.isalpha() or word in STOP_WORDS:
        return ()
    if word.isascii():
        forms = _english_forms(_FAMILIES.get(word, [word])[-1])
        forms += chain.from_iterable(filter(None, map(_FAMILIES.get, tuple(forms))))
    elif "а" <= word[0] <= "я":
        forms = _russian_forms(word)
    else:
        return ()
    return tuple(filterfalse(STOP_WORDS.__contains__, filter(word.__ne__, dict.fromkeys(forms))))


def _english_forms(word: str) -> list[str]:
    stemmer = _stemmer("english")
    stem = stemmer.stemWord(word)
    base, endings = stem[:-1] if stem[-1] in "ei" else stem + stem[-1], _OTHER_ENDINGS.get(stem[-1], _DOUBLING_ENDINGS)
    guesses = [stem, word, word + "s", *map(stem.__add__, _ENGLISH_ENDINGS), *map(base.__add__, endings)]
    return list(compress(guesses, map(stem.__eq__, stemmer.stemWords(guesses))))


def _russian_forms(word: str) -> list[str]:
    stemmer = _stemmer("russian")
    # Folding took the breve from the й of an ending, and the stemmer needs it back.
    stem = stemmer.stemWord(word[:-1] + "й" if word[-2:] in ("ои", "еи", "ыи") else word)
    guesses = [stem, *(stem + ending for ending in _RUSSIAN_ENDINGS)]
    pairs = zip(guesses, stemmer.stemWords(guesses), strict=True)
    return [guess.replace("й", "и") for guess, found in pairs if found == stem]


def _stemmer(language: str) -> Stemmer.Stemmer:
    if not hasattr(_stemmers, language):
        setattr(_stemmers, language, Stemmer.Stemmer(language, 0))
    return getattr(_stemmers, language)
