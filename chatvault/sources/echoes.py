"""Recognises calls to chatvault itself, whose replies only repeat other conversations."""

import re

_SERVERS = ("chatvault", "claude-historian", "claude_historian")
_READING_TOOLS = frozenset(
    {
        "search_conversations",
        "get_conversation",
        "get_conversation_image",
        "list_conversations",
        "list_recent",
        "conversation_inventory",
        "corpus_status",
        "find_file_context",
        "get_error_solutions",
        "find_similar_queries",
        "find_tool_patterns",
        "list_recent_sessions",
        "extract_compact_summary",
        "search_plans",
        "get_config_info",
    }
)
_READING_TOOL_NAMES = tuple(_READING_TOOLS)
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+).*?(?:\n\t*\1(?=\n)|\Z)", re.DOTALL)
_QUOTED = re.compile(r"'[^']*'|\"(?:[^\"\\]++|\\.)*+\"", re.DOTALL)
_SEPARATOR = re.compile(r"[;&|(`\n]")
# Words that may stand before the program: launchers, shell keywords, their flags, assignments and durations.
_LEAD_IN = re.compile(r"uvx?|pipx|poetry|tool|run|py|python[\d.]*|env|sudo|exec|time|timeout|do|then|if|-.*|\d+s?")
_FLAGS_WITH_VALUE = frozenset({"--from", "--with", "--spec", "--project", "--directory", "--python"})


def is_own_tool(name: str) -> bool:
    """For a name of the form `mcp__<server>__<tool>`."""
    if not name.startswith("mcp__"):
        return False
    server, _, tool = name.lower().rpartition("__")
    return tool in _READING_TOOLS or any(own in server for own in _SERVERS)


def is_own_tool_of_any_agent(name: str) -> bool:
    """Other agents join the names of server and tool in many ways, or give the tool's alone."""
    name = name.lower()
    return name.endswith(_READING_TOOL_NAMES) or any(own in name for own in _SERVERS)


def runs_chatvault(command: str) -> bool:
    """Whether a shell command starts the program, rather than naming it as `cd chatvault` does."""
    if "chatvault" not in command:
        return False
    bare = _QUOTED.sub(lambda quoted: re.sub(r"[\s;&|(`]", "_", quoted[0][1:-1]), _HEREDOC.sub("", command))
    return any(_program(part) == "chatvault" for part in _SEPARATOR.split(bare) if "chatvault" in part)


def _program(simple_command: str) -> str | None:
    words = iter(simple_command.split())
    for word in words:
        name = word.replace("\\", "/").rpartition("/")[2].rstrip(")").removesuffix(".exe")
        if word in _FLAGS_WITH_VALUE:
            next(words, None)
        elif "=" not in word and not _LEAD_IN.fullmatch(name):
            return name
    return None
