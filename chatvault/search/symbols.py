"""A query of punctuation alone, such as `=>`, has no word to look up, so the stored text is read, newest first."""

from chatvault.index.arrays import Array
from chatvault.index.snapshot import Snapshot
from chatvault.search.cutting import Mark, cut_snippet, read_around
from chatvault.search.ordering import best_first
from chatvault.search.request import Match, Page, Request

_BUDGET_BYTES = 32 << 20


def search_symbols(snapshot: Snapshot, request: Request, allowed: Array) -> Page:
    wanted = request.query.strip().encode()
    rows = best_first(snapshot.table, allowed.nonzero()[0]).tolist()
    matches: list[Match] = []
    read = looked = 0
    for row in rows:
        if read > _BUDGET_BYTES or (request.sort != "matches" and len(matches) > request.offset + request.limit):
            break
        looked += 1
        match = Match(row, 1.0, snapshot.table.texts("title")[row].encode().count(wanted), [])
        for place in snapshot.places(row):
            text = place.segment.text.read(place.number)
            read += len(text) + 500
            match.count += text.count(wanted)
            if wanted in text and not match.snippets:
                mark = Mark(text.index(wanted), text.index(wanted) + len(wanted), 0)
                match.snippets.append(cut_snippet(read_around(place, mark.start, mark.end), [mark], mark))
        matches += [match] if match.count else []
    if request.sort == "matches":
        matches.sort(key=lambda match: -match.count)
    note = "The query has no words, so it was matched letter for letter"
    if looked < len(rows):
        note += f", in only the newest {looked} of {len(rows)} conversations. Add a word to search them all"
    return Page(
        matches[request.offset : request.offset + request.limit], len(matches), [note + "."], looked < len(rows)
    )
