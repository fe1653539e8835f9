"""Adds a message's blocks to a transcript, whether its tool calls are blocks of their own or XML in its text."""

import re
from collections import deque

from chatvault.model import Action, Outcome, ToolCall
from chatvault.sources.cline.markup import PROMPT_TAGS, arguments_in, assistant_sections, user_sections
from chatvault.sources.cline.tools import SPEAKING_TOOLS, TOOLS
from chatvault.sources.fields import Fields, fields_of, list_of, name_of, text_of, unpacked
from chatvault.sources.labels import ROLES, label_of
from chatvault.sources.transcripts import Picture, Transcript

_RESULT_HEAD = re.compile(r"\[(\w+)\b(?:[^\n]*?|(?s: for '.{0,20000}?'))\] Result:\s*")
_INJECTED = re.compile(
    r"\[(?:ERROR|TASK RESUMPTION|NOTE|Response interrupted)|Skipping tool |Tool \[|<explicit_instructions"
    r"|#+ (?:TODO LIST|task_progress)|New instructions for task continuation:|The user (?:has )?(?:provided|approved)"
)
_FEEDBACK = re.compile(r"The user (?:denied|approved|has provided|provided)|<(?:feedback|answer|user_message)>")
_DENIED = re.compile(
    r"The user denied this operation|Skipping tool |Tool (?:call|execution) (?:was )?(?:denied|rejected)"
)
_FAILED = re.compile(r"The tool execution failed|Error (?:executing|reading|writing)|<error(?:_details)?>")
_EXIT_CODE = re.compile(r"\b[Ee]xit code:? (-?\d{1,10})\b")
_PATH_ELEMENT = re.compile(r"<path>([^<\n]+)</path>")
_BLOCKS = ("text", "tool_use", "tool_result", "thinking", "redacted_thinking", "reasoning", "image", "file", "document")
_HEAD_CHARS = 600


class Blocks:
    """In a task the client wraps the person's words in tags, and writes much else under the role `user`."""

    def __init__(self, transcript: Transcript, is_task: bool) -> None:
        self._transcript = transcript
        self._is_task = is_task
        self._xml_calls: dict[str, deque[str]] = {}  # ids of the latest reply's calls, by tool
        self._spoken: set[str] = set()  # ids of calls that became replies
        self._count = 0

    def add(self, message: Fields) -> None:
        role = label_of(self._transcript, "role", message.get("role"), ROLES)
        content = message.get("content", message.get("text"))
        blocks = [block if isinstance(block, dict) else {"type": "text", "text": block} for block in list_of(content)]
        if message.get("isSummary") is True:
            self._transcript.summary(text_of(content))
            return
        if message.get("type") == "reasoning":
            self._transcript.thinking(text_of([content, message.get("summary")]))
            return
        if role == "assistant":
            self._xml_calls.clear()
        elif role == "user" and self._is_task:
            blocks = self._with_xml_results(blocks)
        for block in blocks:
            self._add_block("system" if message.get("isTruncationMarker") else role, block)

    def _add_block(self, role: str, block: Fields) -> None:
        transcript = self._transcript
        kind = label_of(transcript, "type", block.get("type"), _BLOCKS) or "text"
        if kind == "text" and role == "assistant":
            self._add_reply(text_of(block.get("text", block)))
        elif kind == "text" and role == "user":
            self._add_user_text(text_of(block.get("text", block)))
        elif kind == "tool_use":
            self._add_call(name_of(block.get("id")), name_of(block.get("name")), unpacked(block.get("input")))
        elif kind == "tool_result":
            self._add_result(block)
        elif kind in ("thinking", "reasoning"):
            transcript.thinking(text_of(block.get("thinking") or block.get("text") or block.get("summary")))
        elif kind == "image":
            (transcript.prompt if role == "user" else transcript.reply)("", _pictures([block]))
        else:
            transcript.context(text_of(block))

    def _add_reply(self, text: str) -> None:
        for tag, inside in assistant_sections(text) if self._is_task else [("", text)]:
            if not tag:
                self._transcript.reply(inside)
            elif tag == "thinking":
                self._transcript.thinking(inside)
            else:
                self._count += 1
                self._xml_calls.setdefault(tag, deque()).append(call_id := f"xml {self._count}")
                self._add_call(call_id, tag, arguments_in(inside))

    def _add_user_text(self, text: str, is_plain_a_prompt: bool = True) -> None:
        # In a session, a tag counts only if it wraps the prompt.
        has_tags = self._is_task or text.lstrip().startswith(("<user_input", "<task>", "<environment_details>"))
        sections = list(user_sections(text)) if has_tags else [("", text)]
        is_plain_a_prompt &= not any(tag in PROMPT_TAGS for tag, _ in sections)
        for tag, inside in sections:
            if tag in PROMPT_TAGS or (not tag and is_plain_a_prompt and not _INJECTED.match(inside)):
                self._transcript.prompt(inside)
            else:
                self._transcript.context(inside)

    def _add_call(self, call_id: str, name: str, arguments: object) -> None:
        fields = fields_of(arguments)
        if name in SPEAKING_TOOLS:
            self._spoken.add(call_id)
            self._transcript.reply(text_of(arguments))
            return
        if name == "use_mcp_tool" and fields.get("tool_name"):
            name = f"mcp__{name_of(fields.get('server_name'))}__{name_of(fields['tool_name'])}"
            arguments = unpacked(fields.get("arguments"))
        self._transcript.call(call_id, name or "unknown", arguments, _described(name, fields))

    def _with_xml_results(self, blocks: list[Fields]) -> list[Fields]:
        """Turn `[tool …] Result:`, with the block after it if it ends there, into a result block."""
        joined: list[Fields] = []
        awaits_output = False
        for block in blocks:
            text = text_of(block.get("text")) if block.get("type") == "text" else ""
            if head := _RESULT_HEAD.match(text):
                calls = self._xml_calls.get(head[1])
                call_id, output = calls.popleft() if calls else "", text[head.end() :]
                joined.append({"type": "tool_result", "tool_use_id": call_id, "content": output})
                awaits_output = not output
                continue
            if awaits_output and text and not text.startswith("<environment_details>"):
                joined[-1]["content"] = text
            else:
                joined.append(block)
            awaits_output = False
        return joined

    def _add_result(self, block: Fields) -> None:
        call_id, content = name_of(block.get("tool_use_id")), block.get("content")
        name = self._transcript.open_call(call_id) or ""
        # Cline wraps each output in an object, and sometimes that in a string. A file's text is never unpacked.
        wrapped = isinstance(content, str) and content.startswith(('{"query":', '[{"query":', '{"status":'))
        items = list_of(unpacked(content) if wrapped else content)
        text = "\n".join(filter(None, map(_output_of, items)))
        text = text[head.end() :] if (head := _RESULT_HEAD.match(text)) else text
        if call_id in self._spoken:
            self._add_user_text(text, is_plain_a_prompt=False)
            return
        outcome = _outcome_of(name, text, block.get("is_error") is True, list(map(fields_of, items)))
        words = [text_of(fields_of(item).get("feedback")) for item in items]
        if _FEEDBACK.match(text):
            sections = list(user_sections(text))
            words += [inside for tag, inside in sections if tag in PROMPT_TAGS]
            text = "\n".join(inside for tag, inside in sections if tag not in PROMPT_TAGS)
        self._transcript.result(call_id, text, outcome, _pictures(items))
        for said in words:
            self._transcript.prompt(said)


def _described(name: str, arguments: Fields) -> ToolCall | None:
    """For the calls that name several files or commands, or whose action depends on their arguments."""
    action = TOOLS.actions.get(name, Action.OTHER)
    if action is Action.RUN and (commands := list_of(arguments.get("commands"))):
        lines = (" ".join(text_of(line).split("\n")) if isinstance(line, dict) else text_of(line) for line in commands)
        return ToolCall(name, action, command="\n".join(lines))
    if name == "editor" and not any(arguments.get(key) is not None for key in ("old_text", "insert_line")):
        return ToolCall(name, Action.CREATE, tuple(filter(None, [name_of(arguments.get("path"))])))
    files = list_of(arguments.get("files") or arguments.get("file_paths"))
    paths = [name_of(file.get("path") if isinstance(file, dict) else file) for file in files]
    paths += [path.strip() for path in _PATH_ELEMENT.findall(text_of(arguments.get("args")))]
    return ToolCall(name, action, tuple(filter(None, paths))) if any(paths) else None


def _output_of(item: object) -> str:
    if not isinstance(item, dict):
        return text_of(item)
    # The query only repeats the call.
    return text_of({key: value for key, value in item.items() if key not in ("query", "feedback", "source")})


def _outcome_of(name: str, text: str, is_error: bool, items: list[Fields]) -> Outcome:
    if _DENIED.match(text) or any(item.get("status") == "denied" for item in items):
        return Outcome.REFUSED
    if is_error or _FAILED.match(text) or any(item.get("success") is False for item in items):
        return Outcome.FAILED
    exit_code = _EXIT_CODE.search(text, 0, _HEAD_CHARS) if TOOLS.actions.get(name) is Action.RUN else None
    # The client states the code ahead of the output, which may speak of exit codes too.
    is_stated = exit_code and text.startswith("Command ") and "Output:" not in text[: exit_code.start()]
    if (exit_code and is_stated and int(exit_code[1])) or any(item.get("status") == "error" for item in items):
        return Outcome.FAILED
    return Outcome.OK


def _pictures(blocks: list[object]) -> list[Picture]:
    images = [
        fields_of(block.get("source")) or block for block in map(fields_of, blocks) if block.get("type") == "image"
    ]
    return [
        Picture(name_of(image.get("media_type") or image.get("mediaType")), name_of(image.get("data")))
        for image in images
    ]
