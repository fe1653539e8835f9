"""Short names for the query language's building blocks."""

from collections.abc import Iterable

from chatvault.opensearch.client import Json


def term(field: str, value: object, boost: float = 1.0) -> Json:
    return {"term": {field: value if boost == 1 else {"value": value, "boost": boost}}}


def terms(field: str, values: Iterable[object]) -> Json:
    return {"terms": {field: list(values)}}


def between(field: str, least: int | None, most: int | None) -> Json:
    return {"range": {field: {"gte": least, "lte": most}}}


def all_of(*queries: Json) -> Json:
    """Without a score."""
    return {"bool": {"filter": list(queries) or {"match_all": {}}}}


def any_of(*queries: Json) -> Json:
    """The score is the sum."""
    if len(queries) < 2:
        return queries[0] if queries else {"match_none": {}}
    return {"bool": {"should": queries, "minimum_should_match": 1}}


def none_of(*queries: Json) -> Json:
    return {"bool": {"must_not": queries}}


def where(query: Json, *filters: Json) -> Json:
    return {"bool": {"must": query, "filter": filters}}


def worth(score: float, query: Json) -> Json:
    return {"constant_score": {"filter": query, "boost": score}}


def scripted(query: Json, source: str, **params: object) -> Json:
    """`source` is a constant, so that it is compiled once and no text of a caller's becomes code."""
    return {"script_score": {"query": query, "script": {"source": source, "params": params}}}
