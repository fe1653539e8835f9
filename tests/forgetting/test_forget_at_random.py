"""Random edits, merges, forgets and undos, in two vaults on one cache, against a plain set of what should be there."""

import random

import pytest
from histories import append, found, user, write_log
from leaks import files_with

from chatvault import Vault

SESSIONS = 8


def word(number):
    return f"zanzibar{number}x"


@pytest.mark.parametrize("seed", range(2))
def test_whatever_came_before_no_forgotten_word_is_left(home, forget, seed):
    dice = random.Random(seed)
    logs = [write_log(home, f"s{number}", user(f"common {word(number)}")) for number in range(SESSIONS)]
    forgotten = []  # entry n of the list is at place n - 1
    with Vault() as one, Vault() as other:
        for _ in range(50):
            number, action = dice.randrange(SESSIONS), dice.random()
            if action < 0.5:
                append(logs[number], user(f"more {word(number)}"))
            elif action < 0.8:
                write_log(home, f"s{number}", user(f"common {word(number)} {dice.random()}"))
            elif action < 0.93 and number not in forgotten:
                forget(f"s{number}")
                forgotten.append(number)
                assert files_with(word(number), home) == []
            elif action >= 0.93 and forgotten:
                forget("--undo", len(forgotten))
                forgotten.pop()
            expected = [f"claude-code:s{number}" for number in range(SESSIONS) if number not in forgotten]
            assert sorted(found(dice.choice([one, other]), "common")) == expected
    assert forgotten
    assert [path for number in forgotten for path in files_with(word(number), home)] == []
