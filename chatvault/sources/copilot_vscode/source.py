"""Finds the sessions below an editor's `User` folder, and reads each whole: any line of a log can change any turn."""

import os
from typing import BinaryIO

from chatvault.errors import Unreadable
from chatvault.sources.base import Listing, walk
from chatvault.sources.copilot_vscode.replay import replay
from chatvault.sources.copilot_vscode.responses import TOOLS, Response
from chatvault.sources.copilot_vscode.uris import path_of
from chatvault.sources.fields import Fields, fields_of, list_of, name_of, text_of
from chatvault.sources.json_files import Report, document_in
from chatvault.sources.lines import MAX_LINE_BYTES
from chatvault.sources.transcripts import AgentSource, Transcript


class CopilotVSCodeSource(AgentSource):
    name = "copilot-vscode"
    text_share = 0.1
    tools = TOOLS

    def find(self) -> Listing:
        listing = Listing()
        user = inner if os.path.isdir(inner := os.path.join(self.root, "User")) else self.root
        storage = os.path.join(user, "workspaceStorage")
        folders = [os.path.join(user, "globalStorage", "emptyWindowChatSessions")]
        try:
            folders += [os.path.join(storage, workspace, "chatSessions") for workspace in os.listdir(storage)]
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            listing.failures[storage] = error.strerror or str(error)
        for folder in folders:
            # A stray file among the workspaces is no failure.
            if os.path.isfile(os.path.dirname(folder)):
                continue
            found = walk(folder, _is_session, lambda _: False)
            listing.failures |= found.failures
            # A log takes over from the file that it was made from, once it holds anything.
            logged = {path[:-1] for path, stat in found.files.items() if path[-1] in "lL" and stat.st_size}
            listing.files |= {path: stat for path, stat in found.files.items() if path not in logged}
        return listing

    def fill(self, transcript: Transcript, file: BinaryIO, path: str) -> None:
        chat = replay(file, transcript) if path[-1] in "lL" else _read_object(file, transcript.report)
        if chat and not isinstance(chat.get("requests"), list):
            raise Unreadable("it is not a chat session: there is no list of `requests`")
        session, requests = transcript.session, list_of(chat.get("requests"))
        session.id = name_of(chat.get("sessionId")) or os.path.splitext(os.path.basename(path))[0]
        session.title = text_of(chat.get("customTitle") or chat.get("computedTitle"))
        session.cwd = _workspace_of(path) or _base_folder(requests)
        transcript.note_time(chat.get("creationDate"))
        transcript.note_time(chat.get("lastMessageDate"))
        for request in requests:
            if isinstance(request, dict) and ("message" in request or "response" in request):
                _add_request(transcript, request)
            elif request is not None:
                transcript.report("a request has neither a message nor a response")
                transcript.context(text_of(request))


def _read_object(file: BinaryIO, report: Report) -> Fields:
    file.seek(0)
    if len(data := file.read(MAX_LINE_BYTES + 1)) > MAX_LINE_BYTES:
        raise Unreadable(f"the file is over {MAX_LINE_BYTES >> 20} MB")
    document = document_in(data, report) if data.strip() else {}
    if not isinstance(document, dict):
        raise Unreadable("it is not a JSON object")
    return document


def _is_session(name: str) -> bool:
    return name.lower().endswith((".json", ".jsonl")) and not name.startswith("._")


def _add_request(transcript: Transcript, request: Fields) -> None:
    transcript.begin(request.get("timestamp"), name_of(request.get("requestId")))
    transcript.note_time(fields_of(request.get("modelState")).get("completedAt"))
    transcript.session.model = name_of(request.get("modelId")).removeprefix("copilot/") or transcript.session.model
    message = request.get("message")
    if isinstance(message, dict):
        parts = (text_of(fields_of(part).get("text")) for part in list_of(message.get("parts")))
        message = message.get("text") or "".join(parts)
    transcript.prompt(text_of(message))
    Response(transcript, request).add()


def _workspace_of(path: str) -> str:
    try:
        with open(os.path.join(os.path.dirname(os.path.dirname(path)), "workspace.json"), "rb") as opened:
            workspace = _read_object(opened, lambda _: None)
    except (OSError, Unreadable):
        return ""  # the replies may still tell
    # A workspace of several folders is named by a file, which usually lies in or above them.
    file = path_of(workspace.get("workspace"))
    beside = file[: max(0, file.rfind("/"), file.rfind("\\"))] if file.endswith(".code-workspace") else ""
    return path_of(workspace.get("folder")) or beside


def _base_folder(requests: list[object]) -> str:
    """The folder that the links in a reply are relative to."""
    parts = (fields_of(part) for request in requests for part in list_of(fields_of(request).get("response")))
    return next(filter(None, (path_of(part.get("baseUri")).rstrip("/\\") for part in parts)), "")
