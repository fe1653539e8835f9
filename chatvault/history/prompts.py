"""Earlier prompts like a given one."""

from collections.abc import Iterator

import numpy as np

from chatvault.history.answers import SimilarQuery
from chatvault.history.relevance import excerpt, rank
from chatvault.history.sessions import BRIEF, Sessions, beginning, shortened
from chatvault.index.arrays import Array
from chatvault.model import Kind

_UNANSWERED_SHARE = 0.3
_ANSWER_CHARS = 400
_READ_CHARS = 20_000


def similar_prompts(
    sessions: Sessions, query: str, allowed: Array, offset: int, notes: list[str]
) -> Iterator[SimilarQuery]:
    timeline = sessions.timeline
    spots, scores, words = rank(timeline, query, allowed, sessions.prompts, notes)
    original = timeline.is_original(spots)
    spots, scores = spots[original], scores[original]
    scores = scores * np.where(_has_own_answer(sessions, spots), 1, _UNANSWERED_SHARE)
    for place in np.lexsort([-spots, *timeline.recency(spots), -scores])[offset:].tolist():
        spot = spots.item(place)
        yield SimilarQuery(
            **sessions.placement(spot),
            prompt=shortened(excerpt(beginning(timeline.message(spot), _READ_CHARS), words, BRIEF), BRIEF),
            answer=sessions.answer(spot, _ANSWER_CHARS),
            score=float(f"{scores[place]:.4g}"),
        )


def _has_own_answer(sessions: Sessions, spots: Array) -> Array:
    """False in the session that is asking right now: its last prompt has no reply yet, or one that only recalls."""
    timeline = sessions.timeline
    ends = timeline.starts.take(timeline.rows.take(spots) + 1)

    def following(among: Array) -> Array:
        return np.append(among, timeline.size).take(among.searchsorted(spots, "right"))

    recalls = (following((timeline.kinds == Kind.ECHO).nonzero()[0]) < ends) & (following(sessions.prompts) >= ends)
    answered: Array = (following(timeline.replies) < ends) & ~recalls
    return answered
