"""Turns a rollout's lines into messages. Response items are the one stream that all versions share."""

import re

from chatvault.sources.codex.tools import describe_script, read_output
from chatvault.sources.fields import Fields, fields_of, list_of, name_of, said_in, text_of, unpacked
from chatvault.sources.transcripts import Picture, Transcript

_INJECTED = re.compile(
    r"\s*(?:# AGENTS\.md instructions|</?image\b[^>\n]*>\s*\Z|<(environment_context|user_instructions|turn_aborted"
    r"|user_shell_command|user_action|skill|subagent_notification|recommended_plugins)>)"
)
# Every session repeats these, and they say nothing about it.
_BOILERPLATE = re.compile(
    r"\s*<(?:permissions instructions|collaboration_mode|(?:apps|skills|plugins)_instructions|personality_spec)>"
)
_CWD = re.compile(r"<cwd>([^<\n]+)</cwd>|Current working directory: ([^\n]+)")
_ENVELOPES = frozenset({"session_meta", "turn_context", "response_item", "event_msg", "compacted", "world_state"})
_REPEATING_EVENTS = ("user_message", "agent_", "item_", "task_", "raw_response", "exec_", "patch_", "mcp_", "plan_")


def add_record(transcript: Transcript, record: Fields) -> None:
    kind, session = name_of(record.get("type")), transcript.session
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
        transcript.context(said_in(payload))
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
    kind = name_of(event.get("type"))
    transcript.begin(time)
    if kind == "thread_name_updated":
        transcript.session.title = name_of(event.get("thread_name"))
    elif not kind.startswith(_REPEATING_EVENTS):
        transcript.context(said_in(event))


def _add_item(transcript: Transcript, item: Fields, time: object) -> None:
    kind, call_id = name_of(item.get("type")), name_of(item.get("call_id"))
    _begin(transcript, time, call_id and f"{kind} {call_id}")
    if kind == "message" or (not kind and "role" in item):
        _add_message(transcript, name_of(item.get("role")), *_blocks(item.get("content")))
    elif kind == "reasoning":
        transcript.thinking("\n\n".join(_blocks(item.get("summary"))[0] + _blocks(item.get("content"))[0]))
    elif kind.endswith("_output"):
        texts, images = _blocks(item.get("output"))
        transcript.result(call_id, *read_output("\n".join(texts)), images)
    elif kind.endswith("_call"):
        name = name_of(item.get("name")) or kind.removesuffix("_call")
        if name == "exec" and isinstance(script := item.get("input"), str):
            transcript.call(call_id, name, *describe_script(name, script))
        else:
            arguments = item.get("arguments") or item.get("input") or item.get("action") or item.get("revised_prompt")
            transcript.call(call_id, name, unpacked(arguments))
    else:
        transcript.context(said_in(item))


def _add_message(transcript: Transcript, role: str, texts: list[str], images: list[Picture]) -> None:
    if role == "assistant":
        transcript.reply("\n\n".join(texts), images)
        return
    typed = []
    for text in texts:
        if role != "user":
            transcript.context("" if _BOILERPLATE.match(text) else text)
        elif not (injected := _INJECTED.match(text)):
            typed.append(text)
        elif not injected[0].lstrip().startswith(("<image", "</image")):
            if injected[1] == "environment_context" and not transcript.session.cwd and (cwd := _CWD.search(text)):
                transcript.session.cwd = cwd[1] or cwd[2]
            transcript.context(text)
    transcript.prompt("\n\n".join(typed), images)


def _blocks(content: object) -> tuple[list[str], list[Picture]]:
    texts, images = [], []
    for block in list_of(content):
        if url := name_of(fields_of(block).get("image_url")):
            images.append(Picture("", url if url.startswith("data:") else ""))
        elif text := text_of(fields_of(block).get("text", block)):
            texts.append(text)
    return texts, images
