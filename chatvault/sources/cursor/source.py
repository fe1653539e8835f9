"""Finds Cursor's chats. One that is both in the editor's database and in a transcript is one conversation."""

import os
from functools import lru_cache

from chatvault.model import Action
from chatvault.sources.agent_tools import Tools
from chatvault.sources.cursor.storage import EditorDatabase, TranscriptFolder
from chatvault.sources.stores import Record, Store, StoredSource
from chatvault.sources.transcripts import Session, Transcript

_TOOL_NAMES = {
    Action.READ: "Read ReadFile read_file read_file_v2",
    Action.EDIT: "StrReplace Edit MultiEdit MultiStrReplace ApplyPatch EditNotebook Delete edit_file edit_file_v2"
    " search_replace apply_patch edit_notebook reapply delete_file",
    Action.CREATE: "Write write create_file",
    Action.RUN: "Shell Bash run_terminal_cmd run_terminal_command run_terminal_command_v2",
    Action.SEARCH: "Grep Glob LS SemanticSearch WebSearch rg search grep grep_search ripgrep_raw_search"
    " codebase_search semantic_search_full file_search glob_file_search list_dir list_dir_v2 web_search",
}


class CursorSource(StoredSource):
    """A root is the editor's `User` folder, the agent's `.cursor`, or a folder that holds both."""

    name = "cursor"
    resume_with = "cursor-agent --resume"
    tools = Tools(
        {name: action for action, names in _TOOL_NAMES.items() for name in names.split()},
        path_keys=("path", "file_path", "target_file", "targetFile", "relativeWorkspacePath", "target_notebook"),
        replacement_keys=(("old_string", "new_string"), ("oldString", "newString")),
        task_lists={"TodoWrite": "todos", "todo_write": "todos"},
    )

    def stores_at(self, root: str) -> list[Store]:
        return _possible_stores(root)

    def compose(self, transcript: Transcript, records: list[Record], path: str) -> None:
        from chatvault.sources.cursor.reading import read_chat

        read_chat(transcript, records, path)

    def resume_command(self, session: Session) -> str | None:
        # The command line does not know the editor's chats.
        return None if session.notes.get("in_editor") else super().resume_command(session)


@lru_cache(maxsize=256)
def _possible_stores(root: str) -> list[Store]:
    folders = (os.path.join("User", "globalStorage"), "globalStorage", "")
    return [
        *(EditorDatabase(os.path.join(root, folder, "state.vscdb")) for folder in folders),
        *(TranscriptFolder(os.path.join(root, folder, "projects")) for folder in ("", ".cursor")),
    ]
