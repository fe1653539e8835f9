"""Queries for the `Type.WORDS` documents that may answer a coding-history question."""

from collections.abc import Collection

from chatvault.calls.paths import parts_of
from chatvault.calls.touches import Operation
from chatvault.history.error_text import read_error
from chatvault.index import labels
from chatvault.model import Kind
from chatvault.opensearch.access import Lens
from chatvault.opensearch.candidates import MOST_SCORED
from chatvault.opensearch.client import Json
from chatvault.opensearch.documents import FAILED
from chatvault.opensearch.matching import matchers_of, phrase, saturating, take_census
from chatvault.opensearch.queries import any_of, term, terms, where, worth
from chatvault.search.language import STOP_WORDS
from chatvault.search.passages import inverse_frequency
from chatvault.search.query import Word, in_sequence, words_of
from chatvault.search.terms import Terms

_LEAST_SHARE = 0.3  # of a line's weight; well below what `history.error_matching` asks of a message
_MOST_LINES = 12
_WORDS_PER_LINE = 24
_ORDER_BONUS = 0.3
_FAILED_BONUS = 0.2


def file_clue(path: str, operations: Collection[Operation]) -> Json:
    parts = parts_of(path.strip().lower().removeprefix("~/"))
    if not parts:
        return any_of()
    name, letters = labels.name_prefix(parts[-1]).decode(), [operation[0] for operation in operations]
    if len(parts) == 1:
        return any_of(*({"wildcard": {"labels": f"{name}*{letter}"}} for letter in letters))
    folders = labels.folder_hash(parts[-2]).decode(), labels.NO_FOLDER.decode()
    return terms("labels", [name + folder + letter for folder in folders for letter in letters])


def words_clue(lens: Lens, scope: Json, text: str, kind: Kind) -> Json:
    """Scores messages of one kind by the words of a text, in any of their forms."""
    words = _telling(words_of(text))[:MOST_SCORED]
    query = Terms()
    query.add_words(words, inexact=True)
    query.add_pairs(words)
    found = [where(matcher.brief, term("kind", kind)) for matcher in matchers_of(query)[: 2 * MOST_SCORED]]
    weights = [rarity * own.boost for rarity, own in zip(_rarities(lens, scope, found), query.terms, strict=False)]
    return any_of(*map(saturating, found, weights))


def error_clue(lens: Lens, scope: Json, text: str) -> Json:
    """Scores outputs and prompts by the share of an error's line that they hold."""
    lines = [[words_of(stretch) for stretch in line.stretches] for line in read_error(text).lines[:_MOST_LINES]]
    line_words = [_telling([word for stretch in line for word in stretch][:_WORDS_PER_LINE]) for line in lines]
    kinds = terms("kind", (Kind.TOOL_RESULT, Kind.PROMPT, Kind.CONTEXT))
    queries = {word.steps: phrase(word.steps) for words in line_words for word in words}
    rarities = dict(zip(queries, _rarities(lens, scope, [where(own, kinds) for own in queries.values()]), strict=True))
    scored = []
    for line, words in zip(lines, line_words, strict=True):
        if words:
            total = sum(rarities[word.steps] for word in words)
            share = any_of(*(worth(rarities[word.steps] / total, queries[word.steps]) for word in words))
            enough = {"function_score": {"query": share, "min_score": _LEAST_SHARE}}
            in_order = worth(_ORDER_BONUS, phrase(in_sequence(max(line, key=len)[:_WORDS_PER_LINE])))
            scored.append(
                {"function_score": {"query": {"bool": {"must": enough, "should": in_order}}, "weight": total}}
            )
    best_line = {"dis_max": {"queries": scored or [any_of()], "tie_breaker": 0.3}}
    failed = {"filter": term("labels", FAILED), "weight": 1 + _FAILED_BONUS}
    return where({"function_score": {"query": best_line, "functions": [failed]}}, kinds)


def _telling(words: list[Word]) -> list[Word]:
    distinct = list({word.steps: word for word in words}.values())
    return [word for word in distinct if word.folded not in STOP_WORDS] or distinct


def _rarities(lens: Lens, scope: Json, queries: list[Json]) -> list[float]:
    """Smoothed, or among few conversations one unknown word would outweigh a whole line of known ones."""
    census = take_census(lens, scope, queries)
    rarities: list[float] = inverse_frequency(census.holders + 1, census.conversations + 100).tolist()
    return rarities
