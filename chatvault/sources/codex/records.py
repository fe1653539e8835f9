"""Turns a rollout's lines into messages. Response items are the one stream that all versions share."""

import re

from chatvault.sources.codex.tools import describe_script, read_output
from chatvault.sources.fields import Fields, fields_of, list_of, name_of, text_of, unpacked
from chatvault.sources.labels import ROLES, keep_unknown, label_of
from chatvault.sources.transcripts import Picture, Transcript

_INJECTED = re.compile(
    r"\s*(?:# AGENTS\.md instructions|<(environment_context|user_instructions|turn_aborted|user_shell_command"
    r"|user_action|skill|subagent_notification|recommended_plugins)>.*</\1>\s*\Z)",
    re.DOTALL,
)
_IMAGE_TAG = re.compile(r"</?image\b[^>\n]*>")
_SHELL_ESCAPE = re.compile(r"\s*<user_shell_command>\s*<command>\n?(.*?)\n?</command>\s*<result>\n?", re.DOTALL)
_EDITOR_STATE, _REQUEST = "# Context from my IDE setup:", "## My request for Codex:"
_NOTICES = ("error", "warning", "stream_error", "background_event")
# Every session repeats these, and they say nothing about it.
_BOILERPLATE = re.compile(
    r"\s*<(?:permissions instructions|collaboration_mode|(?:apps|skills|plugins)_instructions|personality_spec)>"
)
_CWD = re.compile(r"<cwd>([^<\n]+)</cwd>|Current working directory: ([^\n]+)")
_ENVELOPES = frozenset({"session_meta", "turn_context", "response_item", "event_msg", "compacted", "world_state"})
_REPEATING_EVENTS = ("user_message", "agent_", "item_", "task_", "raw_response", "exec_", "patch_", "mcp_", "plan_")


def add_record(transcript: Transcript, record: Fields) -> None:
    kind, session = _type_of(record), transcript.session
    if type(ordinal := record.get("ordinal")) is int and ordinal < session.notes.get("own_from", 0):
        return  # a subagent's copy of what its parent's log holds
    payload = fields_of(unpacked(record.get("payload")))
    if kind in _ENVELOPES and not payload:
        transcript.report(f"the {kind} record has no payload")
    elif kind == "response_item":
        _add_item(transcript, payload, record.get("timestamp"))
    elif kind == "session_meta":
        _note_meta(transcript, payload)
    elif kind == "turn_context":
        session.model = name_of(payload.get("model")) or session.model
        session.cwd = session.cwd or name_of(payload.get("cwd"))
    elif kind == "compacted":
        _begin(transcript, record.get("timestamp"))
        transcript.summary(text_of(payload.get("message")))
    elif kind == "event_msg":
        _add_event(transcript, payload, record.get("timestamp"))
    elif payload:
        transcript.begin(record.get("timestamp"))
        keep_unknown(transcript, payload)
    elif not kind and "id" in record and "role" not in record:  # the oldest layout has no envelopes
        _note_meta(transcript, record)
    elif "record_type" not in record:
        _add_item(transcript, record, record.get("timestamp"))


def _note_meta(transcript: Transcript, meta: Fields) -> None:
    """The first is the file's own. A fork may go on to replay its origin's."""
    session, thread = transcript.session, name_of(meta.get("id"))
    if "lineage" not in session.notes:
        transcript.note_time(meta.get("timestamp"))
        spawn = fields_of(fields_of(fields_of(meta.get("source")).get("subagent")).get("thread_spawn"))
        parent = name_of(meta.get("parent_thread_id") or spawn.get("parent_thread_id"))
        top = name_of(meta.get("session_id"))
        session.id, session.parent = thread, top if parent and top not in ("", thread) else parent
        session.cwd, session.branch = name_of(meta.get("cwd")), name_of(fields_of(meta.get("git")).get("branch"))
        if parent and type(own_from := meta.get("subagent_history_start_ordinal")) is int and 0 < own_from < 1 << 62:
            session.notes["own_from"] = own_from
    # Replayed items get new times and have no ids, so a copy is known by its thread and its place in it.
    lineage = name_of(meta.get("forked_from_id")) or thread
    if meta.get("history_base"):
        lineage = f"{thread} {text_of(meta['history_base'])}"
    session.notes.update(lineage=lineage, items=0)


def _begin(transcript: Transcript, time: object, call_id: str = "") -> None:
    notes = transcript.session.notes
    place = notes["items"] = notes.get("items", 0) + 1
    transcript.begin(time, f"{notes['lineage']} {call_id or place}" if notes.get("lineage") else "")


def _add_event(transcript: Transcript, event: Fields, time: object) -> None:
    kind = _type_of(event)
    transcript.begin(time)
    if kind == "thread_name_updated":
        transcript.session.title = name_of(event.get("thread_name"))
    elif kind in _NOTICES:
        transcript.context(text_of(event.get("message")))
    elif not kind.startswith(_REPEATING_EVENTS) and "call_id" not in event:
        keep_unknown(transcript, event)


def _add_item(transcript: Transcript, item: Fields, time: object) -> None:
    kind, call_id = _type_of(item), name_of(item.get("call_id"))
    _begin(transcript, time, call_id and f"{kind} {call_id}")
    if kind == "message" or (not kind and "role" in item):
        role = label_of(transcript, "role", item.get("role") or "none", (*ROLES, "developer"))
        _add_message(transcript, role, *_blocks(item.get("content")))
    elif kind == "reasoning":
        transcript.thinking("\n\n".join(_blocks(item.get("summary"))[0] + _blocks(item.get("content"))[0]))
    elif kind.endswith("_output"):
        texts, images = _blocks(item.get("output"))
        transcript.result(call_id, *read_output("\n".join(texts)), images)
    elif kind.endswith("_call"):
        name = name_of(item.get("name")) or kind.removesuffix("_call")
        arguments = item.get("arguments") or item.get("input") or item.get("revised_prompt")
        arguments = arguments or {key: value for key, value in fields_of(item.get("action")).items() if key != "type"}
        if name == "exec" and isinstance(arguments, str):
            transcript.call(call_id, name, *describe_script(name, arguments))
        else:
            transcript.call(call_id, name, unpacked(arguments))
    else:
        keep_unknown(transcript, item)


def _add_message(transcript: Transcript, role: str, texts: list[str], images: list[Picture]) -> None:
    if role == "assistant":
        transcript.reply("\n\n".join(texts), images)
        return
    typed = []
    for text in texts:
        if role != "user":
            transcript.context("" if _BOILERPLATE.match(text) else text)
        elif escape := _SHELL_ESCAPE.match(text):
            transcript.shell_escape("", "shell", escape[1])
            transcript.result("", *read_output(text[escape.end() :].rpartition("</result>")[0].removesuffix("\n")))
        elif injected := _INJECTED.match(text):
            if injected[1] == "environment_context" and not transcript.session.cwd and (cwd := _CWD.search(text)):
                transcript.session.cwd = cwd[1] or cwd[2]
            transcript.context(text)
        elif text.startswith(_EDITOR_STATE) and _REQUEST in text:
            editor_state, _, request = text.rpartition(_REQUEST)
            transcript.context(editor_state)
            typed.append(request.strip())
        elif not _IMAGE_TAG.fullmatch(text):
            typed.append(text)
    transcript.prompt("\n\n".join(typed), images)


def _blocks(content: object) -> tuple[list[str], list[Picture]]:
    texts, images = [], []
    for block in list_of(content):
        if url := name_of(fields_of(block).get("image_url")):
            images.append(Picture("", url if url.startswith("data:") else ""))
        elif text := text_of(fields_of(block).get("text", block)):
            texts.append(text)
    return texts, images


def _type_of(record: Fields) -> str:
    return name_of(record.get("type")).strip().lower()
