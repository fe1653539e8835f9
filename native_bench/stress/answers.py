"""What is asked of a vault at the end, in a form that does not depend on how its index came to be."""

from typing import Any

from xxhash import xxh3_64_hexdigest

from chatvault import Vault

Answers = dict[str, Any]


def answers_of(vault: Vault, queries: list[str]) -> Answers:
    """Relevance depends a little on where messages lie in segments, so of that order only the members count."""
    answers: Answers = {}
    for listed in vault.list_conversations()["conversations"]:
        answers[f"listing of {listed['id']}"] = listed
    for item in inventory_of(vault):
        read = vault.get_conversation(item["id"])
        digest = xxh3_64_hexdigest(repr(read.pop("messages")).encode())
        answers[f"conversation {item['id']}"] = item | read | {"messages": digest}
    for query in queries:
        for mode in ("any", "all", "phrase"):
            answers[f"{mode} of {query!r} by matches"] = _hits(vault, query, match_mode=mode, sort="matches")
            answers[f"{mode} of {query!r} by relevance"] = sorted(_hits(vault, query, match_mode=mode))
    answers["tool patterns"] = vault.find_tool_patterns()["results"]
    answers["problems"] = sorted(map(repr, vault.corpus_status()["problems"]))
    return answers


def _hits(vault: Vault, query: str, **options: str) -> list[tuple[str, int]]:
    hits = list[tuple[str, int]]()
    while page := vault.search_conversations(query, offset=len(hits), limit=1000, **options)["results"]:
        hits += [(hit["id"], hit["matchCount"]) for hit in page]
    return hits


def inventory_of(vault: Vault) -> list[dict[str, str]]:
    items, cursor = [], None
    while True:
        page = vault.conversation_inventory(cursor=cursor)
        items += page["items"]
        if (cursor := page["nextCursor"]) is None:
            return items


def differences(found: Answers, wanted: Answers) -> list[str]:
    return [
        f"{name}: {found.get(name)!r:.600}, but a fresh index has {wanted.get(name)!r:.600}"
        for name in sorted(found.keys() | wanted.keys())
        if found.get(name) != wanted.get(name)
    ]
