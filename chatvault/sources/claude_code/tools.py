"""What Claude Code's tools do, and how their calls ended."""

import re

from chatvault.model import Action, Outcome, ToolCall
from chatvault.sources.text import SUMMARY_CHARS, opening

SHELL_TOOL = "Bash"

_ACTIONS = {
    "Read": Action.READ,
    "NotebookRead": Action.READ,
    "Edit": Action.EDIT,
    "MultiEdit": Action.EDIT,
    "NotebookEdit": Action.EDIT,
    "Write": Action.CREATE,
    SHELL_TOOL: Action.RUN,
    "PowerShell": Action.RUN,
    "Grep": Action.SEARCH,
    "Glob": Action.SEARCH,
    "LS": Action.SEARCH,
    "WebSearch": Action.SEARCH,
}
_PATH_KEYS = ("file_path", "notebook_path", "filePath", "path", "planFilePath")
_MAX_TASKS = 20
# A command that ran and printed "Permission denied" has failed, so only the client's own wordings count.
_REFUSAL = re.compile(
    r"(?:<tool_use_error>|Error: )?(?:"
    r"The user doesn't want to (?:proceed|take this action)"
    r"|User (?:rejected|denied)"
    r"|\[Request interrupted by user"
    r"|Claude requested permissions? to "
    r"|Permission (?:to \w+ .*(?:has been|was) (?:auto-)?denied|for this .* denied)"
    r"|This (?:\w+ )?command (?:requires approval|contains multiple operations)"
    r"|[^\n]* was blocked\. For security, Claude Code"
    r"|Blocked: "
    r"|File is in a directory that is denied by your permission settings"
    r"|PreToolUse:\S+ hook (?:error|blocked)"
    r")",
    re.DOTALL,
)
_REFUSAL_CHARS = 8000


def describe_call(name: str, arguments: object, text: str, plan_name: str | None) -> ToolCall:
    """`text` is the message that the call becomes."""
    action = _ACTIONS.get(name, Action.OTHER)
    if not isinstance(arguments, dict):
        return ToolCall(name, action)
    if action is Action.RUN:
        command = arguments.get("command")
        return ToolCall(name, action, (), command if isinstance(command, str) else None)
    for key in _PATH_KEYS:
        if (path := arguments.get(key)) and isinstance(path, str):
            return ToolCall(name, action, (path,), None, _replacement(arguments, text) if name == "Edit" else None)
    if name == "ExitPlanMode" and plan_name:
        return ToolCall(name, action, (f"plans/{plan_name}.md",))
    if name == "TodoWrite" and isinstance(tasks := arguments.get("todos"), list):
        return ToolCall(name, action, open_tasks=_open_tasks(tasks))
    return ToolCall(name, action)


def _replacement(arguments: dict[str, object], text: str) -> tuple[int, int, int, int] | None:
    # Terminal escapes are stripped from the text later, which would shift these places.
    if "\x1b" in text:
        return None
    spans, end = {}, len(text)
    for key, value in reversed(arguments.items()):
        if isinstance(value, str):
            spans[key] = end - len(value), end
            end -= len(value) + bool(value)
        elif value is not None and not isinstance(value, bool):
            return None
    return (*spans["old_string"], *spans["new_string"]) if "old_string" in spans and "new_string" in spans else None


def _open_tasks(tasks: list[object]) -> tuple[str, ...]:
    texts = [task.get("content") for task in tasks if isinstance(task, dict) and task.get("status") != "completed"]
    return tuple(opening(text, SUMMARY_CHARS) for text in texts[:_MAX_TASKS] if isinstance(text, str))


def outcome_of_error(output: str) -> Outcome:
    return Outcome.REFUSED if _REFUSAL.match(output, 0, _REFUSAL_CHARS) else Outcome.FAILED
