"""The table of commands. Only the module of the one that runs is imported."""

from typing import NamedTuple


class Command(NamedTuple):
    define: str  # a function below `chatvault` that adds the arguments to a parser, and sets `run` as a default
    summary: str


COMMANDS = {
    "search": Command("cli.browsing.define_search", "find conversations"),
    "show": Command("cli.browsing.define_show", "print a conversation"),
    "list": Command("cli.browsing.define_list", "list conversations, newest first"),
    "file": Command("cli.coding.define_file", "show who touched a file, how and why"),
    "error": Command("cli.coding.define_error", "find an error and what fixed it"),
    "similar": Command("cli.coding.define_similar", "find earlier prompts and their answers"),
    "patterns": Command("cli.coding.define_patterns", "count tool uses and sequences"),
    "sessions": Command("cli.coding.define_sessions", "list recent coding sessions"),
    "summary": Command("cli.coding.define_summary", "summarise a session"),
    "plans": Command("cli.coding.define_plans", "search plan documents"),
    "status": Command("cli.browsing.define_status", "show the sources, the index, and what could not be read"),
    "sources": Command("cli.sources.define", "list what was found and where; add or remove a folder"),
    "index": Command("cli.browsing.define_index", "bring the index up to date, and wait for its vectors"),
    "import": Command("cli.importing.define", "import a data export of ChatGPT, Claude.ai, Gemini and others"),
    "export": Command("cli.exporting.define", "write conversations as Markdown or corpus JSON"),
    "semantic": Command("cli.semantic.define", "search by meaning: fetch the model, show its status, or remove it"),
    "tools": Command("cli.serving.define_tools", "describe the MCP tools and their arguments"),
    "mcp": Command("cli.serving.define_mcp", "serve MCP on stdio (the default)"),
    "stdio": Command("cli.serving.define_mcp", "the same as mcp"),
    "rule": Command("cli.rule.define", "print the rule that makes Cline or Cursor record each turn"),
    "bench": Command("bench.command.define", "measure indexing and search on generated history, or on your own"),
}
