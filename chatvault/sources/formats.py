"""The table of formats. A reader is imported only once one of its folders exists, so start-up pays for none else."""

from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple

from chatvault.sources import places
from chatvault.sources.base import Source


class Format(NamedTuple):
    reader: str  # module and class, below `chatvault.sources`
    roots: Callable[[], list[str]] = list  # where the program keeps its files by default, whether they exist or not
    project_file: str | None = None  # for a format that lives in projects: the file that marks one as its root


CORPUS = "corpus"
ARCHIVE = "archive"  # no format, but what the index calls the source of an archived conversation
_OPENCODE = places.folder("~/.local/share/opencode", "XDG_DATA_HOME/opencode")
_CLINE = places.folder(
    "~/.cline/data/sessions", "CLINE_SESSION_DATA_DIR", "CLINE_DATA_DIR/sessions", "CLINE_DIR/data/sessions"
)
FORMATS = {
    CORPUS: Format("corpus.CorpusSource"),
    "claude-code": Format("claude_code.ClaudeCodeSource", places.folder("~/.claude", "CLAUDE_CONFIG_DIR")),
    "codex": Format("codex.CodexSource", places.folder("~/.codex", "CODEX_HOME")),
    "gemini-cli": Format("gemini_cli.GeminiCliSource", places.folder("~/.gemini", "GEMINI_CLI_HOME/.gemini")),
    "copilot-cli": Format("copilot_cli.CopilotCliSource", places.folder("~/.copilot", "COPILOT_HOME")),
    "cursor": Format(
        "cursor.CursorSource",
        places.together(places.in_editors("", ("Cursor",)), places.folder("~/.cursor", "CURSOR_CONFIG_DIR")),
    ),
    "opencode": Format(
        "opencode.OpencodeSource", places.together(_OPENCODE, places.file_below("OPENCODE_DB", _OPENCODE))
    ),
    "cline": Format(
        "cline.ClineSource", places.together(_CLINE, places.in_editors("globalStorage/saoudrizwan.claude-dev"))
    ),
    "roo": Format("cline.RooSource", places.in_editors("globalStorage/rooveterinaryinc.roo-cline")),
    "copilot-vscode": Format(
        "copilot_vscode.source.CopilotVSCodeSource", places.in_editors("", ("Code", "Code - Insiders", "VSCodium"))
    ),
    "aider": Format("aider.source.AiderSource", places.file_in("AIDER_CHAT_HISTORY_FILE"), ".aider.chat.history.md"),
    "recorder": Format("recorder.source.RecorderSource", places.folder("~/.my_chat_history_mcp"), ".chat_history"),
}


def reader_of(name: str) -> type[Source]:
    module, _, reader = FORMATS[name].reader.rpartition(".")
    found: type[Source] = getattr(import_module(f"chatvault.sources.{module}"), reader)
    return found


@lru_cache(maxsize=4096)
def source_at(name: str, root: str) -> Source:
    """One instance for each root, so that it can remember what it found."""
    return reader_of(name)(root)
