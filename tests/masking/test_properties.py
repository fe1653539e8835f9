"""What holds for any text: tried on the labelled cases, spliced and damaged at random."""

import base64
from itertools import pairwise
from random import Random

import pytest

from chatvault.masking import find_secrets, mask_bytes, mask_range, mask_text
from chatvault.masking.reach import AFTER, BEFORE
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


def ranged(data, start, end):
    return mask_range(lambda first, last: data[first:last], len(data), start, end)


def check_ranges(data, random, tries):
    whole = mask_bytes(data)
    edges = [edge for span in find_secrets(data) for edge in span] or [0]
    for _ in range(tries):
        start = random.choice([random.randrange(len(data) + 1), max(random.choice(edges) - random.randrange(3), 0)])
        end = start + random.choice([1, 1, 7, 240])
        assert ranged(data, start, end) == whole[start:end], (data, start, end)


@pytest.mark.parametrize("seed", range(4))
def test_a_range_looks_as_it_does_in_the_masked_whole(seed):
    random = Random(seed)
    for _ in range(80):
        check_ranges(spliced(random), random, 25)


@pytest.mark.parametrize("seed", range(4))
def test_masking_keeps_offsets_and_lines_and_is_done_after_one_pass(seed):
    random = Random(seed)
    for _ in range(250):
        data = spliced(random)
        spans, masked, text = find_secrets(data), mask_bytes(data), data.decode()
        assert all(a < b for a, b in pairwise(edge for span in spans for edge in span))
        expected, characters = bytearray(data), list(text)
        for start, end in spans:
            expected[start:end] = bytes(byte if byte in b"\r\n" else ord("*") for byte in data[start:end])
            for place in range(len(data[:start].decode()), len(data[:end].decode())):
                characters[place] = text[place] if text[place] in "\r\n" else "*"
        assert masked == expected
        assert mask_text(text) == "".join(characters)
        assert mask_bytes(masked) == masked, data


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
def test_no_page_shows_a_piece_of_a_16_kb_secret(kind):
    data = b"some words " * 3000 + long_secrets()[kind] + b" more words" * 100
    assert mask_bytes(data).count(b"*") >= 15_200
    pages = [ranged(data, start, start + 397) for start in range(0, len(data), 397)]
    assert b"".join(pages) == mask_bytes(data)


@pytest.mark.parametrize("name", TEXTS)
def test_ranges_of_hostile_texts(name):
    check_ranges(TEXTS[name].text(1500), Random(0), 15)


@pytest.mark.parametrize("unit", ["plain words, ", "x = f(y)\n", "没有空格的文字", '{"a":"b"},', "0f" * 20 + " fix\n"])
def test_ordinary_text_is_read_once_and_only_nearby(unit):
    data, reads = unit.encode() * 5000, []
    mask_range(lambda *span: reads.append(span) or data[slice(*span)], len(data), 20_000, 20_240)
    assert reads == [(20_000 - BEFORE, 20_240 + AFTER)]


def test_ranges_at_and_past_the_ends():
    data = b"DB_PASSWORD=hunter22"
    assert [ranged(data, *span) for span in [(0, 99), (15, 99), (5, 5), (30, 40)]] == [
        b"DB_PASSWORD=********",
        b"*****",
        b"",
        b"",
    ]


def test_bytes_that_are_no_text_and_lone_surrogates():
    assert mask_bytes(b"\xff\x00 PASSWORD=ab\xfe12 \x80") == b"\xff\x00 PASSWORD=***** \x80"
    assert mask_text("\ud83d password='ab\udc00c1'") == "\ud83d password='*****'"
