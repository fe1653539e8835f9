"""Tells the session that is asking from the sessions that hold the answer."""

import re

import numpy as np

from chatvault.index.arrays import Array, ranges
from chatvault.index.snapshot import Snapshot
from chatvault.model import Kind

_OPEN_PROMPTS = 3  # passages of prompts, so a long one counts as several
_ANSWER_WORDS = 15
_ANNOUNCEMENT_BYTES = 300
_ANNOUNCEMENT = re.compile(rb"(?i)\b(?:let me|i'll|i will) (?:\w+ )?(?:search|look|check)\b")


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
    # Going back from the end, a turn is open while no reply long enough to be an answer has closed it.
    lengths, start = snapshot.passage_lengths.take(passages), len(passages)
    for prompt in prompts[::-1][:_OPEN_PROMPTS].tolist():
        turn = kinds[prompt:start]
        said = turn[turn != Kind.CONTEXT]
        is_brief = lengths[prompt:start][turn == Kind.REPLY].sum() < _ANSWER_WORDS
        is_closed = said[-1] == Kind.REPLY and Kind.ECHO not in turn
        if (
            is_closed
            and (start == len(passages) or not is_brief)
            and not _announces(snapshot, passages[prompt:start], turn)
        ):
            break
        start = prompt
    if start == len(passages):
        return False
    place = int(np.argmax(passages == best_passage))
    if kinds[place] == Kind.TITLE:
        return Kind.REPLY not in kinds[:start]
    return bool(place >= start and kinds[place] in (Kind.PROMPT, Kind.REPLY, Kind.THINKING))


def _announces(snapshot: Snapshot, passages: Array, kinds: Array) -> bool:
    """A reply such as "Let me search for it" is written before the call that it leads to."""
    place, _ = snapshot.locate(int(passages[kinds == Kind.REPLY][-1]))
    size = place.segment.text.size(place.number)
    return size < _ANNOUNCEMENT_BYTES and bool(_ANNOUNCEMENT.search(place.segment.text.read(place.number)))
