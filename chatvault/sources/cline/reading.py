"""Makes a conversation of a session or a task, and of the files beside it."""

import os
import re
from collections import deque

from chatvault.errors import Unreadable
from chatvault.sources.cline.blocks import Blocks
from chatvault.sources.cline.layout import EVENTS, ITEM, MESSAGES_ENDING, Bundle
from chatvault.sources.fields import Fields, fields_of, list_of, name_of, text_of
from chatvault.sources.json_files import document_in, object_in
from chatvault.sources.text import TITLE_CHARS, opening, values_in
from chatvault.sources.timestamps import time_or_zero
from chatvault.sources.transcripts import Transcript

_ROLE_OF_EVENT = {"task": "user", "user_feedback": "user", "text": "assistant", "completion_result": "assistant"}
_FOLDER_IN_PROMPT = re.compile(r"Working Directory: ((?:/|[A-Za-z]:).*)")
_MODEL = re.compile(r"<model>([^<\n]+)</model>")
_FOLDER = re.compile(r"^# Current Work(?:ing|space) Directory \((.+)\) Files", re.MULTILINE)


def read_session(transcript: Transcript, bundle: Bundle, path: str) -> None:
    document = document_in(bundle.main, transcript.report)
    if not isinstance(document, list) and "messages" not in fields_of(document):
        raise Unreadable('expected an object with "messages"')
    session, folder = transcript.session, os.path.basename(os.path.dirname(path))
    session.id = os.path.basename(path)[: -len(MESSAGES_ENDING)]
    session.notes["is_session"] = True
    about = object_in(bundle.description or b"{}", f"{folder}.json", transcript.report)
    told = _FOLDER_IN_PROMPT.search(text_of(fields_of(document).get("system_prompt")))
    session.cwd = name_of(about.get("cwd") or about.get("workspace_root")) or (told[1].strip() if told else "")
    # The other agents of a session keep their messages in its folder.
    if session.id != folder and fields_of(document).get("agent") != "lead":
        session.parent = folder
    else:
        session.title = text_of(fields_of(about.get("metadata")).get("title"))
        session.model = name_of(about.get("model"))
        transcript.note_time(about.get("started_at"))
    messages = _objects(transcript, document if isinstance(document, list) else document["messages"])
    blocks = Blocks(transcript, is_task=False)
    for message in messages:
        # A fork copies both, and an id alone is too short to be unique.
        name, time = name_of(message.get("id")), message.get("ts")
        transcript.begin(time, f"{name} {time}" if name and time else "")
        _add(transcript, blocks, message)
    if not any(message.get("ts") for message in messages):
        transcript.note_time(fields_of(document).get("updated_at"))


def read_task(transcript: Transcript, bundle: Bundle, path: str) -> None:
    document = document_in(bundle.main, transcript.report)
    if not isinstance(document, list):
        raise Unreadable("expected a list of messages")
    if os.path.basename(path) == EVENTS:
        messages, events = [], _objects(transcript, document)
    else:
        messages, events = _objects(transcript, document), _events(transcript, bundle.events)
    about = object_in(bundle.entry or b"{}", "the list of tasks", transcript.report)
    about |= object_in(bundle.description or b"{}", ITEM, transcript.report)
    session = transcript.session
    session.id = os.path.basename(os.path.dirname(path))
    session.title = opening(text_of(about.get("task")), TITLE_CHARS)
    session.cwd = name_of(about.get("cwdOnTaskInitialization") or about.get("workspace"))
    session.model = name_of(about.get("modelId"))
    for time in [about.get("ts"), *(event.get("ts") for event in events[:1] + events[-1:])]:
        transcript.note_time(time)
    _borrow_times(messages, events)
    blocks = Blocks(transcript, is_task=True)
    for message in _with_dropped(messages, events):
        transcript.begin(message.get("ts"))
        _add(transcript, blocks, message)
    _read_environment(transcript, messages)


def _add(transcript: Transcript, blocks: Blocks, message: Fields) -> None:
    model = fields_of(message.get("modelInfo"))
    transcript.session.model = name_of(model.get("id") or model.get("modelId")) or transcript.session.model
    blocks.add(message)


def _objects(transcript: Transcript, listed: object) -> list[Fields]:
    items = [item for item in list_of(listed) if item is not None]
    if not all(isinstance(item, dict) for item in items):
        transcript.report("a message is not a JSON object")
    return [item if isinstance(item, dict) else {"content": text_of(item)} for item in items]


def _events(transcript: Transcript, data: bytes) -> list[Fields]:
    try:
        return _objects(transcript, document_in(data or b"[]", transcript.report))
    except Unreadable as error:
        transcript.report(f"{EVENTS}: {error}")
        return []


def _borrow_times(messages: list[Fields], events: list[Fields]) -> None:
    """Each request to the model is an event. If they are as many as the user's messages, they belong together."""
    starts = deque(event.get("ts") for event in events if event.get("say") == "api_req_started")
    if len(starts) != sum(message.get("role") == "user" for message in messages):
        return
    time = None
    for message in messages:
        time = starts.popleft() if message.get("role") == "user" else time
        message["ts"] = message.get("ts") or time


def _with_dropped(messages: list[Fields], events: list[Fields]) -> list[Fields]:
    """To fit the model's context, the history may have lost turns after the first, which the events still tell."""
    spoken = [(place, event) for place, event in enumerate(events) if name_of(event.get("say")) in _ROLE_OF_EVENT]
    if not spoken:
        return messages
    # Tags are taken out of an event's text, so only its lines can be looked for.
    history = "\n".join(values_in([message.get("content") for message in messages], ("data",)))
    dropped, position = [], 0
    for place, event in spoken:
        text = text_of(event.get("text"))
        for line in filter(None, map(str.strip, text.splitlines())):
            # Both run in the same order, which keeps the search short.
            if (found := history.find(line, position)) < 0 and (found := history.find(line)) < 0:
                role = "user" if place == 0 else _ROLE_OF_EVENT[event["say"]]
                dropped.append({"role": role, "content": text, "ts": event.get("ts")})
                break
            position = found
    if dropped and all(message.get("ts") for message in messages):
        return sorted(messages + dropped, key=lambda message: time_or_zero(message["ts"]))
    return messages[:1] + dropped + messages[1:]


def _read_environment(transcript: Transcript, messages: list[Fields]) -> None:
    """Roo names the model only in the details that follow each prompt. Those also give the folder."""
    session = transcript.session
    for message in reversed(messages):
        if session.cwd and session.model:
            return
        for text in values_in(message.get("content"), ("data",)) if message.get("role") == "user" else ():
            if text.startswith("<environment_details>"):
                session.model = session.model or next(iter(_MODEL.findall(text)), "")
                session.cwd = session.cwd or next(iter(_FOLDER.findall(text)), "")
