"""Reads each session of a history file as a conversation."""

import os
import re
from typing import BinaryIO

from xxhash import xxh3_64_hexdigest

from chatvault.model import Action, Outcome
from chatvault.sources.agent_tools import Tools
from chatvault.sources.aider.edits import Edit, split_reply
from chatvault.sources.aider.sessions import HEADING, HistoryFile, Span
from chatvault.sources.aider.speakers import Speaker, speeches
from chatvault.sources.base import Listing, Stat
from chatvault.sources.formats import FORMATS
from chatvault.sources.project_files import list_project_file
from chatvault.sources.transcripts import AgentSource, Session, Transcript

_THINKING = re.compile(r"<(thinking-content-\w+)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_MODEL = re.compile(r"^(?:Main model|Models?): (\S+)", re.MULTILINE)
_APPLIED = re.compile(r"^Applied edit to (.*\S)", re.MULTILINE)
_NOT_APPLIED = re.compile(r"did not conform to the edit format|failed to (?:exactly )?match|UnifiedDiffNoMatch")
_NO_MATCH = re.compile(r"failed to exactly match lines in (.*\S)")
_RUNNING = re.compile(r"^Running (.*\S)", re.MULTILINE)
_SHELL_ESCAPE = re.compile(r"(?:!|/run +|/test +)(\S.*)", re.DOTALL)


class AiderSource(AgentSource):
    name = "aider"
    text_share = 0.9
    tools = Tools({"edit": Action.EDIT, "create": Action.CREATE, "run": Action.RUN})

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._files: dict[str, HistoryFile] = {}

    def find(self) -> Listing:
        found = list_project_file(self.root, FORMATS[self.name].project_file or "")
        listing = Listing(failures=found.failures)
        for path in found.files:
            try:
                listing.files |= {f"{path}#{key}": span.version for key, span in self._file(path).sessions().items()}
            except FileNotFoundError:
                continue
            except OSError as error:
                listing.failures[path] = error.strerror or str(error)
        return listing

    def stat(self, path: str) -> Stat:
        return self.span(path).version

    def span(self, path: str) -> Span:
        file, _, key = path.rpartition("#")
        return self._file(file).span(key)

    def open(self, path: str) -> BinaryIO:
        file, _, key = path.rpartition("#")
        return self._file(file).open(key)

    def resume_command(self, session: Session) -> str | None:
        return "aider --restore-chat-history"

    def fill(self, transcript: Transcript, file: BinaryIO, path: str) -> None:
        history, _, key = path.rpartition("#")
        file.seek(0)
        data = file.read().removeprefix(b"\xef\xbb\xbf")
        heading = HEADING.match(data)
        said = list(speeches(data[heading.end() if heading else 0 :].decode(errors="replace")))
        # A start that was left at once has only aider's greeting.
        if (first := next((text for speaker, text in said if speaker is not Speaker.AIDER), None)) is None:
            return
        session, span = transcript.session, self.span(path)
        session.cwd = os.path.dirname(history)
        # Neither later turns nor moving the project change it, and two sessions of one second differ in it.
        identity = os.fsencode(os.path.basename(session.cwd)) + first.partition("\n")[0].encode()
        session.id = f"{key}-{xxh3_64_hexdigest(identity)[:6]}"
        if heading and span.started_at is None:
            transcript.report("the session's heading holds no valid time")
        transcript.note_time(span.version.st_mtime_ns // 10**6)
        transcript.begin(span.started_at)
        for place, (speaker, text) in enumerate(said):
            if speaker is Speaker.PERSON:
                _add_prompt(transcript, text)
            elif speaker is Speaker.MODEL:
                _add_reply(transcript, text, _reports_from(said, place + 1))
            else:
                _add_report(transcript, text)

    def _file(self, path: str) -> HistoryFile:
        return self._files.setdefault(path, HistoryFile(path))


def _reports_from(said: list[tuple[Speaker, str]], start: int) -> str:
    end = start
    while end < len(said) and said[end][0] is Speaker.AIDER:
        end += 1
    return "\n".join(text for _, text in said[start:end])


def _add_prompt(transcript: Transcript, text: str) -> None:
    if command := _SHELL_ESCAPE.fullmatch(text):
        transcript.shell_escape("", "run", command[1])
    elif text != "<blank>":
        transcript.prompt(text)


def _add_report(transcript: Transcript, text: str) -> None:
    transcript.session.model = [transcript.session.model, *_MODEL.findall(text)][-1].rstrip(",")
    transcript.context(text)
    for command in _RUNNING.findall(text):
        transcript.call("", "run", {"command": command})


def _add_reply(transcript: Transcript, text: str, report: str) -> None:
    """A listing is a call only if aider then tried to apply it. Otherwise it is part of the reply."""
    for _, thought in _THINKING.findall(text):
        transcript.thinking(thought.strip())
    applied = dict.fromkeys(path.replace("\\", "/") for path in _APPLIED.findall(report))
    has_failed, unmatched = bool(_NOT_APPLIED.search(report)), _NO_MATCH.findall(report)
    prose, listed = [], set()

    def was_tried(edit: Edit) -> bool:
        return edit.path in applied or (has_failed and (edit.old is not None or edit.new.startswith("--- ")))

    for passage in split_reply(_THINKING.sub("", text)):
        if not passage.edits or not all(map(was_tried, passage.edits)):
            prose.append(passage.text)
            continue
        transcript.reply("\n".join(prose).strip("\n"))
        prose = []
        for edit in passage.edits:
            listed.add(edit.path)
            # Of several blocks for one file some may apply, and the report then quotes those that did not.
            missed = (
                edit.path in unmatched
                and bool(edit.old)
                and all(line.strip() in report for line in (edit.old or "").split("\n"))
            )
            _add_edit(transcript, edit, failed=missed or (has_failed and edit.path not in [*applied, *unmatched]))
    transcript.reply("\n".join(prose).strip("\n"))
    for path in applied:
        if path not in listed:
            _add_edit(transcript, Edit(path, None, ""), failed=False)


def _add_edit(transcript: Transcript, edit: Edit, failed: bool) -> None:
    arguments = {"path": edit.path, "old_string": edit.old, "new_string": edit.new}
    transcript.call("", "create" if edit.old == "" else "edit", arguments)
    if failed:
        transcript.result("", f"The edit to {edit.path} failed to match", Outcome.FAILED)
    else:
        transcript.result("", "")
