"""What Codex's tools do, and how their calls ended: nothing flags a failure but the output's first lines."""

import re

from chatvault.model import Action, Outcome, ToolCall
from chatvault.sources.agent_tools import Tools
from chatvault.sources.fields import fields_of, text_of, unpacked

TOOLS = Tools(
    {
        **dict.fromkeys(("shell", "shell_command", "exec_command", "local_shell", "container.exec"), Action.RUN),
        **dict.fromkeys(("read_file", "view_image"), Action.READ),
        **dict.fromkeys(("grep_files", "list_dir", "web_search"), Action.SEARCH),
        "apply_patch": Action.EDIT,
    },
    path_keys=("file_path", "path", "dir_path"),
    task_lists={"update_plan": "plan"},
)

_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`"""
_SCRIPT_STRING = re.compile(rf"""(\b(?:cmd|command)\s*:\s*|["'](?:cmd|command)["']\s*:\s*)?({_STRING})""", re.DOTALL)
_ESCAPE = re.compile(r"\\([nt\"'`\\$])")
_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Duration|Exit code|Process (?:exited|running)|Original token count|Total output lines"
    r"|Script (?:completed|failed|running|terminated))\b[^\n]*(?:\n|\Z))+(?:Output:\n?)?"
)
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:?) (-?\d{1,10})$", re.MULTILINE)
_REFUSAL = re.compile(r"(?:[\w ]{1,30}[ :]+)?(?:rejected|aborted) by (?:the )?user|aborted\Z")
_SCRIPT_REFUSAL = re.compile(r"\s*Script error:\s*(?:approval policy|[^\n]{0,200}rejected by user)")
_FAILURE = re.compile(
    r"apply_patch verification failed|failed (?:in sandbox|to parse function arguments)|execution error"
    r"|unsupported (?:custom tool )?call|(?:exec_command|write_stdin) failed|patch rejected|command timed out"
)


def describe_script(name: str, script: str) -> tuple[str, ToolCall]:
    """The text and meaning of JavaScript that calls other tools, going by the commands and patches that it spells."""
    commands, patches = [], []
    for is_command, literal in _SCRIPT_STRING.findall(script):
        text = _ESCAPE.sub(lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), literal[1:-1])
        if is_command:
            commands.append(text)
        elif text.lstrip().startswith("*** Begin Patch"):
            patches.append(text)
            script = script.replace(literal, f"`\n{text}`", 1)
    if not commands:
        return script, ToolCall(name, Action.EDIT if patches else Action.OTHER)
    applied = [f"apply_patch <<'PATCH'\n{patch}\nPATCH" for patch in patches]
    return script, ToolCall(name, Action.RUN, (), "\n".join(applied + commands))


def read_output(output: str) -> tuple[str, Outcome]:
    """An output without its timings and counters, and how the call ended."""
    code, failed = "0", False
    if output.startswith('{"output"') and "metadata" in (wrapped := fields_of(unpacked(output))):
        output, code = text_of(wrapped.get("output")), str(fields_of(wrapped["metadata"]).get("exit_code") or 0)
    elif header := _HEADER.match(output):
        output, failed = output[header.end() :], "Script failed" in header[0]
        if failed and _SCRIPT_REFUSAL.match(output):
            return output, Outcome.REFUSED
        code = exited[1] if (exited := _EXIT_CODE.search(header[0])) else code
    elif _REFUSAL.match(output):
        return output, Outcome.REFUSED
    else:
        failed = bool(_FAILURE.match(output))
    if code != "0":
        return f"Exit code {code}\n{output}", Outcome.FAILED
    return output, Outcome.FAILED if failed else Outcome.OK
