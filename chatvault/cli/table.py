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
    "archive": Command("cli.archiving.define_archive", "keep transcripts after their agent deletes them"),
    "restore": Command("cli.archiving.define_restore", "put an archived transcript back"),
    "verify": Command("cli.archiving.define_verify", "check archive and corpus, and name what is damaged"),
    "forget": Command("cli.forgetting.define", "remove conversations from results, cache and archive"),
    "memory": Command("cli.memories.define", "review the memories that models proposed"),
    "setup": Command("cli.setup.define", "register the server with the installed clients, and index"),
    "doctor": Command("cli.doctor.define", "check sources, cache, permissions and registrations"),
    "resume": Command("cli.resuming.define", "continue a session in its own agent and folder"),
    "completion": Command("cli.completion.define", "print a shell's completion script"),
    "hook": Command("cli.hooks.define", "what Claude Code's hooks run"),
    "web": Command("cli.web.define", "search and read in a browser"),
    "serve": Command("cli.http.define_serve", "serve MCP over HTTP"),
    "sse": Command("cli.http.define_sse", "serve the recorder's old SSE clients"),
    "push": Command("cli.pushing.define", "send chosen projects to a team's server"),
    "token": Command("cli.tokens.define", "create, list or revoke the personal tokens of a team's server"),
    "tools": Command("cli.serving.define_tools", "describe the MCP tools and their arguments"),
    "mcp": Command("cli.serving.define_mcp", "serve MCP on stdio (the default)"),
    "stdio": Command("cli.serving.define_mcp", "the same as mcp"),
    "rule": Command("cli.rule.define", "print the rule that makes Cline or Cursor record each turn"),
    "bench": Command("bench.command.define", "measure indexing and search on generated history, or on your own"),
}
