"""The commands over coding history."""

import argparse
from collections.abc import Callable

from chatvault.cli import coding_rendering as rendering
from chatvault.cli.rendering import Json

Runs = Callable[[argparse.ArgumentParser, str, Callable[[Json], None]], None]


def define(add: Callable[[str, str], argparse.ArgumentParser], runs: Runs) -> None:
    def command(name: str, summary: str, tool: str, render: Callable[[Json], None]) -> argparse.ArgumentParser:
        parser = add(name, summary)
        parser.add_argument("--project", help="part of the project's path")
        parser.add_argument("--timeframe", choices=["today", "yesterday", "week", "month"])
        if tool != "extract_compact_summary":
            parser.add_argument("-n", "--limit", type=int, metavar="N", help="how many results")
            parser.add_argument("--offset", type=int, metavar="N", help="skip the first N")
        runs(parser, tool, render)
        return parser

    file = command("file", "show who touched a file, how and why", "find_file_context", rendering.touches)
    file.add_argument("filepath", help="a path, or its end")
    file.add_argument("--operation", dest="operation_type", choices=["read", "edit", "create", "all"])
    file.add_argument("--detail", dest="detail_level", choices=["summary", "detailed", "raw"])

    error = command("error", "find an error and what fixed it", "get_error_solutions", rendering.solutions)
    error.add_argument("error_pattern", nargs="+", metavar="TEXT", help="a few words, or - to read standard input")

    similar = command("similar", "find earlier prompts and their answers", "find_similar_queries", rendering.prompts)
    similar.add_argument("query", nargs="+")

    patterns = command("patterns", "count tool uses and sequences", "find_tool_patterns", rendering.patterns)
    patterns.add_argument("pattern_type", nargs="?", choices=["tools", "workflows", "solutions"])
    patterns.add_argument("--tool", dest="tool_name", metavar="NAME", help="only patterns with this tool")

    sessions = command("sessions", "list recent coding sessions", "list_recent_sessions", rendering.sessions)
    sessions.add_argument("--brief", dest="include_summary", action="store_false", help="without goal and outcome")

    summary = command("summary", "summarise a session", "extract_compact_summary", rendering.summaries)
    summary.add_argument("session_id", nargs="?", default="latest", metavar="ID", help="default: the latest")
    summary.add_argument("--focus", choices=["solutions", "tools", "files", "all"])
    summary.add_argument("-n", "--max-messages", type=int, metavar="N", help="how many items in each list")

    plans = command("plans", "search plan documents", "search_plans", rendering.plans)
    plans.add_argument("query", nargs="+")
