"""Works out which stored message each message of an update is, when some were inserted, removed, moved or edited."""

from collections import defaultdict, deque
from difflib import SequenceMatcher

from chatvault.sources.corpus.document import StoredMessage
from chatvault.store.drafts import DraftMessage

_MIN_LIKENESS = 0.5
_MAX_CANDIDATES = 20
_COMPARED_CHARS = 2000

_Key = tuple[str, str, bool]


def match_messages(drafts: list[DraftMessage], stored: list[StoredMessage]) -> dict[int, int]:
    """Map places among `drafts` to places among `stored`, going from the surest evidence to the weakest."""
    matcher = _Matcher(drafts, stored)
    matcher.by_index(same_text=True)
    matcher.by_order()
    matcher.by_text()
    matcher.by_index(same_text=False)
    matcher.by_neighbours()
    return matcher.pairs


def _key(message: DraftMessage | StoredMessage) -> _Key:
    return message.role, message.text, bool(message.images)


def _likeness(draft: DraftMessage, stored: StoredMessage) -> float:
    if draft.role != stored.role:
        return 0
    ours, theirs = (set(text[:_COMPARED_CHARS].lower().split()) for text in (draft.text, stored.text))
    # An image without bytes can only have come from a stored message that has images.
    needs_bytes = bool(stored.images) and any(image.data_base64 is None for image in draft.images)
    return len(ours & theirs) / (len(ours | theirs) or 1) + needs_bytes


class _Matcher:
    def __init__(self, drafts: list[DraftMessage], stored: list[StoredMessage]) -> None:
        self.pairs: dict[int, int] = {}
        self._taken: set[int] = set()
        self._drafts = drafts
        self._stored = stored

    def by_index(self, same_text: bool) -> None:
        """An index may be stale, or renumbered by the caller, so alone it counts for less than an equal text."""
        for place in self._open_drafts():
            draft = self._drafts[place]
            if draft.index is not None and 0 <= draft.index < len(self._stored) and draft.index not in self._taken:
                stored = self._stored[draft.index]
                if draft.role == stored.role and (draft.text == stored.text or not same_text):
                    self._pair(place, draft.index)

    def by_order(self) -> None:
        """Align the two as a diff would, which tells equal messages such as "ok" apart by what surrounds them."""
        ours, theirs = self._open_drafts(), self._open_stored(0, len(self._stored))
        diff = SequenceMatcher(None, [_key(self._drafts[n]) for n in ours], [_key(self._stored[n]) for n in theirs])
        for our_start, their_start, size in diff.get_matching_blocks():
            for step in range(size):
                self._pair(ours[our_start + step], theirs[their_start + step])

    def by_text(self) -> None:
        places: defaultdict[_Key, deque[int]] = defaultdict(deque)
        for place in self._open_stored(0, len(self._stored)):
            places[_key(self._stored[place])].append(place)
        for place in self._open_drafts():
            if equal := places.get(_key(self._drafts[place])):
                self._pair(place, equal.popleft())

    def by_neighbours(self) -> None:
        """What is left was edited, and lies between the same two matched messages as before."""
        our_start = their_start = 0
        for our_end, their_end in [*sorted(self.pairs.items()), (len(self._drafts), len(self._stored))]:
            if our_start < our_end:
                self._match_gap(range(our_start, our_end), self._open_stored(their_start, their_end))
            our_start, their_start = our_end + 1, their_end + 1

    def _match_gap(self, ours: range, theirs: list[int]) -> None:
        if [self._drafts[n].role for n in ours] == [self._stored[n].role for n in theirs]:
            for place, stored_place in zip(ours, theirs, strict=True):
                self._pair(place, stored_place)
            return
        for place in ours:
            scores = [_likeness(self._drafts[place], self._stored[n]) for n in theirs[:_MAX_CANDIDATES]]
            if scores and max(scores) >= _MIN_LIKENESS:
                self._pair(place, theirs.pop(scores.index(max(scores))))

    def _pair(self, place: int, stored_place: int) -> None:
        self.pairs[place] = stored_place
        self._taken.add(stored_place)

    def _open_drafts(self) -> list[int]:
        return [place for place in range(len(self._drafts)) if place not in self.pairs]

    def _open_stored(self, start: int, end: int) -> list[int]:
        return [place for place in range(start, end) if place not in self._taken]
