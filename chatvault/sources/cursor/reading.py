"""Makes one conversation of a chat's rows and transcripts."""

from chatvault.sources.cursor.agent_log import add_log
from chatvault.sources.cursor.bubbles import add_bubbles
from chatvault.sources.cursor.folders import folder_of_project, folder_of_workspace
from chatvault.sources.cursor.storage import BUBBLE, HEAD, SUBAGENTS
from chatvault.sources.retelling import Told
from chatvault.sources.stores import Record
from chatvault.sources.transcripts import Transcript


def read_chat(transcript: Transcript, records: list[Record], path: str) -> None:
    session = transcript.session
    rows = [record for record in records if record.kind in (HEAD, BUBBLE)]
    logs = [record for record in records if record.kind not in (HEAD, BUBBLE)]
    for log in logs:
        # <project>/agent-transcripts/<parent>/subagents/<id>.jsonl
        if SUBAGENTS in (folders := log.name.split("/")[2:-1])[1:]:
            session.parent = folders[folders.index(SUBAGENTS, 1) - 1]
    told = Told()
    if rows:
        add_bubbles(transcript, rows, told if logs else None)
        session.notes["in_editor"] = transcript.state.message_count > 0
        if session.notes["in_editor"] and not session.cwd:
            session.cwd = folder_of_workspace(transcript, path.removesuffix(f"#{session.id}"))
    for log in logs:
        named_paths = add_log(transcript, log, told)
        session.cwd = session.cwd or folder_of_project(log.name.partition("/")[0], named_paths)
