"""Tells the session that is asking from the sessions that hold the answer."""

import numpy as np

from chatvault.index.arrays import Array, ranges
from chatvault.index.snapshot import Snapshot
from chatvault.model import Kind


def _passages(snapshot: Snapshot, row: int) -> tuple[Array, Array]:
    runs = snapshot.runs_of(row)
    starts = snapshot.run_passages[runs]
    passages = ranges(starts, snapshot.run_passages[runs + 1] - starts)
    return passages, snapshot.passage_kinds.take(passages)


def has_reply(snapshot: Snapshot, row: int) -> bool:
    return bool((_passages(snapshot, row)[1] == Kind.REPLY).any())


def is_only_asking(snapshot: Snapshot, row: int, best_passage: int) -> bool:
    """Whether the match is the latest prompt, still unanswered or answered by recalling, or the title made from it."""
    passages, kinds = _passages(snapshot, row)
    prompts = (kinds == Kind.PROMPT).nonzero()[0]
    if not len(prompts):
        return False
    start = prompts[-1]
    while start - 1 in prompts[-64:]:  # a long prompt has several passages
        start -= 1
    turn = kinds[start:][kinds[start:] != Kind.CONTEXT]
    if turn[-1] == Kind.REPLY and Kind.ECHO not in turn:
        return False
    place = int(np.argmax(passages == best_passage))
    if kinds[place] == Kind.TITLE:
        return Kind.REPLY not in kinds[:start]
    return bool(place >= start and kinds[place] in (Kind.PROMPT, Kind.REPLY, Kind.THINKING))
