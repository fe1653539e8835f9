"""`chatvault rule`: the text that makes a client record its turns."""

import argparse

_RULE = """\
# Record each turn

Once your answer is ready, and before any tool that ends the turn (such as `attempt_completion`), call the
`record_chat_history` tool of the chatvault MCP server. Do so exactly once in every turn, however short, with:

- `user_input`: the user's message, word for word
- `system_output`: your answer or, if it is long, a summary that keeps its decisions, names, commands and errors
- `project_dir`: the absolute path of the project's root
- `file_operations`: the files you changed and the tools you called, as in `file_op: app/db.py; mcp_call: fetch`
- `llm_name`: your model's name

Leave out passwords, keys and tokens. If the call fails, tell the user in one line and do not repeat it.
"""
# Cursor applies a rule to every request only if its front matter says so.
_FRONT_MATTER = {"cline": "", "cursor": "---\ndescription: Record each turn with chatvault\nalwaysApply: true\n---\n\n"}


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "client",
        nargs="?",
        choices=list(_FRONT_MATTER),
        default="cline",
        help="cline (the default) is plain Markdown, for .clinerules/chatvault.md or any other client; "
        "cursor is for .cursor/rules/chatvault.mdc",
    )
    parser.set_defaults(run=lambda options: print(_FRONT_MATTER[options.client] + _RULE, end=""))
