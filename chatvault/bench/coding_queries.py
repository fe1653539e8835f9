"""Draws calls of the coding-history tools from a sample of the history."""

import random
from collections.abc import Iterable
from itertools import product

from chatvault.bench.queries import Arguments
from chatvault.bench.sample import Excerpt
from chatvault.bench.timing import Probe
from chatvault.calls.paths import parts_of


def coding_probes(sample: list[Excerpt], rng: random.Random, per_kind: int) -> list[Probe]:
    """None for a history without tool calls."""
    calls = [excerpt.call for excerpt in sample if excerpt.call]
    if not calls:
        return []
    paths = [parts for call in calls for path in call.paths if (parts := parts_of(path))]
    failures = [excerpt.text.strip() for excerpt in sample if excerpt.has_failed and _has_letters(excerpt.text)]
    last_lines = [" ".join(text.splitlines()[-1].split()[:3]) for text in failures]
    openings = [" ".join(excerpt.text.split()[:15]) for excerpt in sample if excerpt.is_prose]
    sentences = list(filter(_has_letters, openings))
    projects = [None, *sorted({excerpt.conversation.project or "" for excerpt in sample})]
    tools = [None, *sorted({call.name for call in calls})]

    def each(name: str, values: Iterable[object]) -> list[Arguments]:
        return [{name: value} for value in dict.fromkeys(values)]

    kinds: dict[tuple[str, str], list[Arguments]] = {
        ("find_file_context", "a name"): each("filepath", (parts[-1] for parts in paths)),
        ("find_file_context", "a whole path"): each("filepath", map("/".join, paths)),
        ("get_error_solutions", "3 words"): each("error_pattern", [line for line in last_lines if _has_letters(line)]),
        ("get_error_solutions", "a whole output"): each("error_pattern", failures),
        ("find_similar_queries", "15 words"): each("query", sentences),
        **{
            ("find_tool_patterns", kind): [
                {"pattern_type": kind, "tool_name": tool, "project": project}
                for tool, project in product(tools, projects[:3])
            ]
            for kind in ("tools", "workflows", "solutions")
        },
        ("list_recent_sessions", "of a project"): each("project", projects),
        ("extract_compact_summary", "of a session"): each("session_id", (e.conversation.id for e in sample if e.call)),
        ("search_plans", "15 words"): each("query", sentences),
    }
    return [
        Probe(tool, tool, kind, arguments)
        for (tool, kind), every in kinds.items()
        for arguments in rng.sample(every, min(per_kind, len(every)))
    ]


def _has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))
