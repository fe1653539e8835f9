"""GitHub Copilot CLI's event logs."""

import json
import os
import re
from collections.abc import Iterator
from stat import S_ISREG
from typing import BinaryIO

from chatvault.model import Action, Outcome
from chatvault.sources.agent_tools import Tools, command_line
from chatvault.sources.base import Listing, Piece, Resume, Stat
from chatvault.sources.families import FamilySource, SideFiles, folders_in
from chatvault.sources.fields import Fields, fields_of, list_of, name_of, said_in, text_of, unpacked
from chatvault.sources.json_lines import LogSource, records_in
from chatvault.sources.transcripts import Picture, Transcript

_EVENTS = "events.jsonl"
_EXIT_CODE = re.compile(r"<[^<>\n]*exit code (-?\d+)>\s*\Z")
_NAME = re.compile(r"^name:[ \t]*(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
# The system prompt, and events that only repeat others.
_LEFT_OUT = ("system.message", "_delta", "_partial_result", "_progress")


class CopilotCliSource(FamilySource, LogSource):
    name = "copilot-cli"
    text_share = 0.15
    resume_with = "copilot --resume"
    tools = Tools(
        {
            **dict.fromkeys(("bash", "powershell", "local_shell"), Action.RUN),
            **dict.fromkeys(("edit", "str_replace", "insert", "apply_patch"), Action.EDIT),
            **dict.fromkeys(("grep", "rg", "glob", "web_search"), Action.SEARCH),
            "view": Action.READ,
            "create": Action.CREATE,
        },
        replacement_keys=(("old_str", "new_str"),),
    )

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._names = SideFiles(_name_in)

    def files(self) -> Listing:
        top = os.path.join(self.root, "session-state")
        folders, listing = folders_in(top, lambda name: name.endswith(".jsonl") and name[0] != ".")
        # A session's folder also holds the files that it made, so only its log is looked at.
        for path in (os.path.join(folder, _EVENTS) for folder in folders):
            try:
                if S_ISREG((stat := os.stat(path)).st_mode):
                    listing.files[path] = stat
            except FileNotFoundError:
                continue
            except OSError as error:
                listing.failures[path] = error.strerror or str(error)
        return listing

    def families(self, files: dict[str, Stat]) -> list[list[str]]:
        sessions: dict[str, list[str]] = {}
        for path in files:  # which lists the older layout first
            sessions.setdefault(_session_of(path), []).append(path)
        return list(sessions.values())

    def side_note(self, path: str) -> str:
        return self._names[path.removesuffix(_EVENTS) + "workspace.yaml"] if path.endswith(_EVENTS) else ""

    def describe(self, transcript: Transcript, path: str) -> None:
        # The place names the session: a fork's copy of the log may still begin with its origin's id.
        transcript.session.id = _session_of(path)
        transcript.session.title = self.side_note(path) or transcript.session.title

    def add(self, transcript: Transcript, record: Fields) -> None:
        kind, data = name_of(record.get("type")), fields_of(unpacked(record.get("data")))
        event_id, by_subagent = name_of(record.get("id")), bool(record.get("agentId"))
        transcript.begin(record.get("timestamp"), event_id and f"{event_id} {record.get('timestamp')}")
        if not by_subagent:
            _note_session(transcript, kind, data)
        if kind in ("user.message", "assistant.message") and not data:
            transcript.report(f"the {kind} event has no data")
        elif kind == "user.message" and by_subagent:
            transcript.instruction(text_of(data.get("content")))
        elif kind == "user.message":
            _add_prompt(transcript, data)
        elif kind == "assistant.message":
            transcript.thinking(text_of(data.get("reasoningText")))
            transcript.reply(text_of(data.get("content")))
            for request in map(fields_of, list_of(data.get("toolRequests"))):
                self._add_call(transcript, request, name_of(request.get("name")))
        elif kind == "assistant.reasoning":
            transcript.thinking(text_of(data.get("content")))
        elif kind == "tool.execution_start":
            if transcript.open_call(name_of(data.get("toolCallId"))) is None:
                self._add_call(transcript, data, name_of(data.get("toolName")))
        elif kind == "tool.user_requested":
            arguments = unpacked(data.get("arguments"))
            command = command_line(fields_of(arguments).get("command")) or text_of(arguments)
            transcript.shell_escape(name_of(data.get("toolCallId")), name_of(data.get("toolName")), command)
        elif kind == "tool.execution_complete":
            self._add_result(transcript, data)
        elif kind == "session.compaction_complete":
            transcript.summary(text_of(data.get("summaryContent")))
        elif not kind.endswith(_LEFT_OUT):
            transcript.context(said_in(data or record))

    def _pieces(self, transcript: Transcript, file: BinaryIO, path: str, resume: Resume | None) -> Iterator[Piece]:
        for other in () if resume else self.earlier(path):
            with open(other, "rb") as opened:
                for record in records_in(opened, transcript):
                    self.add(transcript, record)
            transcript.state.newlines, transcript.unfinished_line = 0, None
        yield from super()._pieces(transcript, file, path, resume)

    def _add_call(self, transcript: Transcript, request: Fields, name: str) -> None:
        arguments = unpacked(request.get("arguments"))
        if name == "str_replace_editor":  # older versions have one tool for viewing, creating and editing
            name = name_of(fields_of(arguments).get("command")) or name
        transcript.call(name_of(request.get("toolCallId")), name, arguments)

    def _add_result(self, transcript: Transcript, data: Fields) -> None:
        call_id, result, error = name_of(data.get("toolCallId")), data.get("result"), data.get("error")
        parts = fields_of(result).get("content", result), fields_of(error).get("message", error)
        text = "\n".join(filter(None, map(text_of, parts)))
        name = transcript.open_call(call_id) or ""
        exited = _EXIT_CODE.search(text[-200:]) if name.endswith(("bash", "shell")) else None
        if fields_of(error).get("code") in ("rejected", "denied"):
            outcome = Outcome.REFUSED
        elif error or data.get("success") in (False, "false") or (exited and exited[1] != "0"):
            outcome = Outcome.FAILED
        else:
            outcome = Outcome.OK
        transcript.result(call_id, text, outcome)


def _note_session(transcript: Transcript, kind: str, data: Fields) -> None:
    session = transcript.session
    if kind in ("session.start", "session.resume", "session.context_changed"):
        context = fields_of(data.get("context")) or data
        session.cwd = session.cwd or name_of(context.get("cwd"))
        session.branch = name_of(context.get("branch")) or session.branch
    elif kind == "session.title_changed":
        session.title = name_of(data.get("title"))
    for key in ("selectedModel", "newModel", "chosenModel", "model"):
        if (model := name_of(data.get(key))) and model != "auto":
            session.model = model


def _add_prompt(transcript: Transcript, data: Fields) -> None:
    attachments = list(map(fields_of, list_of(data.get("attachments"))))
    images = [
        Picture(mime, name_of(attached.get("data")))
        for attached in attachments
        if (mime := name_of(attached.get("mimeType"))).startswith("image/")
    ]
    transcript.prompt(text_of(data.get("content") or data.get("transformedContent")), images)
    transcript.context(
        text_of([[attached.get(key) for key in ("path", "filePath", "text")] for attached in attachments])
    )


def _session_of(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.basename(folder) if name == _EVENTS else name.removesuffix(".jsonl")


def _name_in(workspace: bytes) -> str:
    """The one value that is wanted of a flat YAML file, in any of the ways that a text is written there."""
    found = _NAME.search(workspace.decode("utf-8-sig", "replace").replace("\r", ""))
    name = found[1].strip() if found else ""
    if name.startswith(("|", ">")):
        return name.partition("\n")[2]
    if name.startswith("'"):
        return name[1:-1].replace("''", "'")
    try:
        return str(json.loads(name, strict=False)) if name.startswith('"') else "" if name in ("null", "~") else name
    except ValueError:
        return name.strip('"')
