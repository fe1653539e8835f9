"""The commands over coding history."""

import argparse
import sys

from chatvault.cli import coding_rendering as rendering
from chatvault.cli.running import Amend, Render, add_scope, runs_tool


def define_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("filepath", help="a path, or its end")
    parser.add_argument("--operation", dest="operation_type", choices=["read", "edit", "create", "all"])
    parser.add_argument("--detail", dest="detail_level", choices=["summary", "detailed", "raw"])
    _lists(parser, "find_file_context", rendering.touches)


def define_error(parser: argparse.ArgumentParser) -> None:
    def piped(options: argparse.Namespace) -> dict[str, str]:
        is_piped = options.error_pattern == ["-"]
        return {"error_pattern": sys.stdin.buffer.read().decode(errors="replace")} if is_piped else {}

    parser.add_argument("error_pattern", nargs="+", metavar="TEXT", help="a few words, or - to read standard input")
    _lists(parser, "get_error_solutions", rendering.solutions, piped)


def define_similar(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+")
    _lists(parser, "find_similar_queries", rendering.prompts)


def define_patterns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern_type", nargs="?", choices=["tools", "workflows", "solutions"])
    parser.add_argument("--tool", dest="tool_name", metavar="NAME", help="only patterns with this tool")
    _lists(parser, "find_tool_patterns", rendering.patterns)


def define_sessions(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--brief", dest="include_summary", action="store_false", help="without goal and outcome")
    _lists(parser, "list_recent_sessions", rendering.sessions)


def define_summary(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session_id", nargs="?", default="latest", metavar="ID", help="default: the latest")
    parser.add_argument("--focus", choices=["solutions", "tools", "files", "all"])
    parser.add_argument("-n", "--max-messages", type=int, metavar="N", help="how many items in each list")
    add_scope(parser)
    runs_tool(parser, "extract_compact_summary", rendering.summaries)


def define_plans(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+")
    _lists(parser, "search_plans", rendering.plans)


def _lists(parser: argparse.ArgumentParser, tool: str, render: Render, amend: Amend | None = None) -> None:
    add_scope(parser)
    parser.add_argument("-n", "--limit", type=int, metavar="N", help="how many results")
    parser.add_argument("--offset", type=int, metavar="N", help="skip the first N")
    runs_tool(parser, tool, render, amend)
