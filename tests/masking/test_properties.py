"""What holds for any text: tried on the labelled cases, spliced and damaged at random."""

import base64
from itertools import pairwise
from random import Random

import pytest

from chatvault.index.builder import SegmentBuilder
from chatvault.index.entries import Entry
from chatvault.index.state import new_segment
from chatvault.masking import mask_text, mask_texts, names, prefixes, triggers
from chatvault.masking.triggers import find_secrets
from chatvault.model import Kind, Message
from native_bench.masking.cases import load
from native_bench.masking.hostile import TEXTS

PIECES = [case.data for case in load("development", draws=1)]
GLUE = [
    b"\n",
    b" ",
    b"",
    b"\\n",
    b'"',
    b"; ",
    b"=",
    b"*",
    b"-",
    "…".encode(),
    "é字".encode(),
    b" " * 30,
    b"and so " * 20,
]


def spliced(random):
    pieces = []
    for _ in range(random.randrange(1, 9)):
        piece = random.choice(PIECES).decode()
        if random.random() < 0.5:
            start, end = sorted(random.randrange(len(piece) + 1) for _ in range(2))
            filler = random.choice([*GLUE, b"Ab3" * random.randrange(60)]).decode()
            piece = random.choice([piece[:end], piece[start:], piece[:start] + filler + piece[start:]])
        pieces += piece.encode(), random.choice(GLUE)
    return b"".join(pieces)


def mask_bytes(data):
    return mask_text(data.decode()).encode()


def test_texts_are_masked_together_as_they_are_alone():
    random = Random(0)
    texts = [spliced(random).decode() for _ in range(300)]
    texts.insert(5, "plain words " * 21_500)  # so that the rest lie around the edge of the sieve's window
    together = mask_texts(texts)
    assert [together[at].text if at in together else text for at, text in enumerate(texts)] == [*map(mask_text, texts)]


@pytest.mark.parametrize("part", ["development", "unusual", "contexts"])
def test_the_index_masks_a_text_as_it_is_masked_alone(part):
    random, builder, entry = Random(0), SegmentBuilder(), Entry(1, 1, 1, "", b"", b"")
    texts = [case.data.decode() for case in load(part, draws=1)] + [spliced(random).decode() for _ in range(100)]
    builder.add_messages(1, 0, [Message("user", text, Kind.PROMPT) for text in texts], entry)
    segment = new_segment(builder.finish())
    assert [segment.message(number).text for number in range(len(texts))] == [*map(mask_text, texts)]
    assert entry.masked_values == sum(found.values for found in mask_texts(texts).values())


def test_a_word_is_the_same_trigger_in_a_short_text_and_in_a_long_one():
    random = Random(0)
    known = [
        *names.TELLING_WORDS,
        *names.TELLING_STEMS,
        *prefixes.FIRST_WORDS,
        *prefixes.WORD_STARTS,
        *triggers._RULES_OF_WORDS,
    ]
    pieces = [*sorted(word.decode() for word in known), *names.FOREIGN]
    glue = [
        "",
        "",
        "",
        "_",
        "n",
        "t",
        "s",
        "7",
        "a",
        "Q",
        "db",
        "seed_",
        "_id",
        "é",
        "x" * 300,
        "@",
        "!",
        ":1234:",
        " -p ",
    ]

    def piece():
        word = random.choice(pieces)
        mixed = "".join(random.choice([letter, letter.upper()]) for letter in word)
        return random.choice(glue) + random.choice([word, word, word.upper(), word.capitalize(), mixed])

    words = [
        ("".join(piece() for _ in range(random.randint(1, 2))) + random.choice(glue)).encode() for _ in range(20_000)
    ]
    alone, start = set(), 0
    for word in words:
        alone |= {(start + at, rule) for at, rule in triggers._triggers(word, None)}
        start += len(word) + 1
    joined = b"\n".join(words)
    assert {(joined[at : at + 30], rule) for at, rule in alone ^ set(triggers._triggers(joined, None))} == set()


@pytest.mark.parametrize("seed", range(4))
def test_masking_keeps_offsets_and_lines(seed):
    random = Random(seed)
    for _ in range(250):
        data = spliced(random)
        spans, text = find_secrets(data), data.decode()
        assert all(a < b for a, b in pairwise(edge for span in spans for edge in span))
        characters = list(text)
        for start, end in spans:
            for place in range(len(data[:start].decode()), len(data[:end].decode())):
                characters[place] = text[place] if text[place] in "\r\n" else "*"
        assert mask_text(text) == "".join(characters)


def long_secrets():
    secret = base64.b64encode(Random(0).randbytes(11_400))
    lines = [secret[start : start + 64] for start in range(0, len(secret), 64)]
    return {
        "key": b"-----BEGIN PRIVATE KEY-----\n" + b"\n".join(lines) + b"\n-----END PRIVATE KEY-----",
        "end of a key": b"\n".join(lines) + b"\n-----END PRIVATE KEY-----",
        "value": b'"access_token": "' + secret + b'"',
        "token": b"glc_" + secret,
        "cookies": b"Cookie: " + b"; ".join(b"c=" + line for line in lines),
        "url": b"https://aws:" + secret.replace(b"/", b"_") + b"@host",
    }


@pytest.mark.parametrize("kind", long_secrets())
def test_a_long_secret_is_masked_whole(kind):
    data = b"some words " * 3000 + long_secrets()[kind] + b" more words" * 100
    assert mask_bytes(data).count(b"*") >= 15_200


@pytest.mark.parametrize("name", TEXTS)
def test_no_pattern_backtracks_without_end(name):
    data = TEXTS[name].text(8000)
    assert len(mask_text(data.decode())) == len(data.decode())


def test_lone_surrogates():
    assert mask_text("\ud83d password='ab\udc00c1'") == "\ud83d password='*****'"
