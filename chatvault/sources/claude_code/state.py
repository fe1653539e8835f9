"""What a read carries from one line to the next, and the conversation that it amounts to."""

import shlex

from msgspec import Struct, field

from chatvault.fingerprints import EMPTY_CHAIN, close_chain
from chatvault.model import Conversation
from chatvault.sources.claude_code.layout import PLATFORM
from chatvault.sources.projects import project_of
from chatvault.sources.recap import Recap
from chatvault.sources.text import TITLE_CHARS, opening


class OpenCall(Struct, array_like=True, gc=False):
    name: str
    index: int
    is_echo: bool


class State(Struct, array_like=True):
    newlines: int = 0
    message_count: int = 0
    chain: bytes = EMPTY_CHAIN
    open_calls: dict[str, OpenCall] = {}  # by call id, oldest first
    started_at: int | None = None
    updated_at: int | None = None
    session_id: str | None = None
    cwd: str | None = None
    branch: str | None = None
    model: str | None = None
    worktree_origin: str | None = None
    custom_title: str = ""
    ai_title: str = ""
    first_prompt: str = ""
    first_command: str = ""  # such as /clear, which says little about a session
    titles_for_records: dict[int, str] = {}
    fork_points: list[int] = []
    recap: Recap = field(default_factory=Recap)


def to_conversation(state: State, stem: str, parent: str | None, description: str, mtime: int) -> Conversation | None:
    if not state.message_count and not state.titles_for_records:
        return None
    given_title = state.custom_title or state.ai_title or description
    summary = state.first_prompt or state.first_command
    title = given_title or opening(summary, TITLE_CHARS)
    home = state.worktree_origin or state.cwd
    return Conversation(
        id=f"{PLATFORM}:{parent}/{stem}" if parent else f"{PLATFORM}:{stem}",
        platform=PLATFORM,
        title=title,
        updated_at=mtime if state.updated_at is None else state.updated_at,
        fingerprint=close_chain(state.chain, title),
        summary=summary,
        started_at=state.started_at,
        project=project_of(home) if home else None,
        cwd=state.cwd,
        branch=state.branch,
        model=state.model,
        parent_id=f"{PLATFORM}:{parent}" if parent else None,
        resume_command=f"claude --resume {shlex.quote(parent or stem)}",
        ending=state.recap.ending,
        changed_files=tuple(reversed(state.recap.changed)),
        untitled_chain=None if given_title else state.chain.hex(),
        titles_for_records=tuple(state.titles_for_records.items()),
        fork_points=tuple(state.fork_points),
    )
