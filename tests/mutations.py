"""Seeded damage to files: to their bytes, or to one value of their JSON or of a database's rows."""

import faulthandler
import json
import os
import random
import sqlite3
import sys
from contextlib import closing, contextmanager, suppress

_FIRST_SEED = int(os.environ.get("MUTATION_START", "0"))
_ROUNDS = int(os.environ.get("MUTATION_ROUNDS", "1"))
_HANG_SECONDS = 300  # only ever reached by a test that fails
ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**63, -(10**30), 10**400, 1e308, float("nan"), float("inf")),
    *("", " ", "x", "-1", "1e999", "9" * 5000, "²", "\0", "\ud83d", "a\nb", "../..", "/", "{", "[]", "null", "%zz"),
    *("file://[", "data:,", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "<a>" * 300),
    *([], {}, [None], [[]], [{}], ["x"], [7], {"": None}, {"type": []}, {"type": "text", "text": {}}),
]
_JUNK = [b"\0" * 9, b"\xff\xfe", b"\xef\xbb\xbf", b"\\ud83d", b'"', b"\\", b"\n", b"\r", b"[" * 3000, b"}", b"9" * 5000]


def seeded(count, name=""):
    """Dice for `count` trials, or for `MUTATION_ROUNDS` times as many."""
    for seed in range(_FIRST_SEED, _FIRST_SEED + count * _ROUNDS):
        yield seed, random.Random(f"{name}/{seed}")


@contextmanager
def trial(*about):
    """Names the trial in a failure, and turns a hang, even inside native code, into a traceback."""
    faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True, file=sys.__stderr__)
    try:
        yield
    except Exception as error:
        error.add_note(f"in the trial {about}")
        raise
    finally:
        faulthandler.cancel_dump_traceback_later()


def damage_bytes(data, dice):
    start = dice.randrange(len(data) + 1)
    end = min(len(data), start + dice.choice([1, 1, 4, 30, 512, 4096]))
    head, span, tail = data[:start], data[start:end], data[end:]
    return dice.choice(
        [
            head,
            head + tail,
            head + span + span + tail,
            head + bytes(len(span)) + tail,
            head + dice.randbytes(len(span)) + tail,
            head + bytes(byte ^ 1 << dice.randrange(8) for byte in span[:1]) + span[1:] + tail,
            head + dice.choice(_JUNK) + span + tail,
        ]
    )


def damage_value(value, dice):
    """Change one place in decoded JSON. JSON inside a string is entered too."""
    holder, places = [value], []

    def collect(container):
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            if isinstance(container[key], dict | list):
                collect(container[key])

    collect(holder)
    (container, key), (other, other_key) = dice.choice(places), dice.choice(places)
    old, roll = container[key], dice.random()
    if isinstance(old, str) and old.startswith(("{", "[")) and roll < 0.7:
        container[key] = damage_json(old.encode(errors="replace"), dice).decode(errors="replace")
    elif roll < 0.1 and container is not holder:
        del container[key]
    elif roll < 0.25:
        container[key] = json.loads(json.dumps(other[other_key]))
    elif roll < 0.35 and isinstance(old, str):
        container[key] = damage_bytes(old.encode(errors="replace"), dice).decode(errors="replace")
    else:
        container[key] = json.loads(json.dumps(dice.choice(ODD_VALUES)))
    return holder[0]


def damage_json(data, dice):
    """Keeps JSON valid. Anything else gets its bytes damaged."""
    try:
        return json.dumps(damage_value(json.loads(data), dice)).encode()
    except (ValueError, RecursionError):
        return damage_bytes(data, dice)


def damage_file(path, dice):
    data = path.read_bytes()
    if data.startswith(b"SQLite format 3") and dice.random() < 0.8:
        return _damage_rows(path, dice)
    for _ in range(dice.choice([1, 1, 3, 10])):
        lines, roll = data.split(b"\n"), dice.random()
        one, other = dice.randrange(len(lines)), dice.randrange(len(lines))
        if roll < 0.1:
            data = damage_bytes(data, dice)
        elif path.suffix == ".json":
            data = damage_json(data, dice)
        else:
            lines[one] = lines[other] if roll < 0.2 else damage_json(lines[one], dice)
            data = b"\n".join(lines)
    return path.write_bytes(data)


def _damage_rows(path, dice):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous=off")
        cells = []
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            rows = database.execute(f'SELECT rowid, * FROM "{table}"')
            columns = [column[0] for column in rows.description][1:]
            cells += [(table, row[0], *cell) for row in rows for cell in zip(columns, row[1:], strict=True)]
        documents = [cell for cell in cells if str(cell[3]).startswith(("{", "b'{"))]
        for _ in range(dice.choice([1, 3, 10])):
            table, row, column, value = dice.choice(dice.choice([cells, documents or cells, documents or cells]))
            if (table, row, column, value) in documents and dice.random() < 0.9:
                value = damage_json(value if isinstance(value, bytes) else value.encode(), dice)
            else:
                value = dice.choice([None, -1, 2**63 - 1, 1.5, 1e308, "", "x", "a:b#c", "\0", b"\xff", b""])
            # As text, whatever its bytes are.
            placeholder = "CAST(? AS TEXT)" if isinstance(value, bytes) and dice.random() < 0.8 else "?"
            with suppress(sqlite3.IntegrityError):
                database.execute(f'UPDATE "{table}" SET "{column}" = {placeholder} WHERE rowid = ?', (value, row))
