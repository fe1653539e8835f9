"""Claude Code's records: the envelope around the text, which is most of a log's bytes."""

import base64
import random
from typing import Any, BinaryIO

import msgspec

from chatvault.bench.synthetic.text import as_uuid
from chatvault.times import to_iso

Record = dict[str, Any]


class Transcript:
    """Writes one log file. `common` holds the fields that every conversation record repeats."""

    def __init__(self, file: BinaryIO, dice: random.Random, common: Record, time: int) -> None:
        self.common = common
        self.time = time
        self.size = 0
        self._file = file
        self._dice = dice
        self._last_uuid: str | None = None
        self._prompt_id = self._uuid()
        self._reply: tuple[str, str] | None = None

    def bookkeeping(self, kind: str, **fields: object) -> None:
        self._write({"type": kind, **fields, "sessionId": self.common["sessionId"]})

    def snapshot(self, paths: list[str]) -> None:
        now = to_iso(self.time)
        backups = {
            path: {"backupFileName": f"{self._dice.randbytes(8).hex()}@v2", "version": 2, "backupTime": now}
            for path in paths
        }
        snapshot = {"messageId": self._prompt_id, "trackedFileBackups": backups, "timestamp": now}
        self._write({"type": "file-history-snapshot", "messageId": self._prompt_id, "snapshot": snapshot})

    def prompt(self, text: str) -> None:
        self.time += int(self._dice.expovariate(1 / 90_000))
        self._prompt_id = self._uuid()
        self._user(text, permissionMode="default")

    def reply(self, text: str) -> None:
        self._assistant({"type": "text", "text": text})

    def thinking(self, text: str) -> None:
        signature = base64.b64encode(self._dice.randbytes(300 + len(text))).decode()
        self._assistant({"type": "thinking", "thinking": text, "signature": signature})

    def tool(self, name: str, arguments: Record, output: str, details: object, failed: bool = False) -> None:
        """A call and its result. `details` repeats the result in structured form."""
        call_id = self._token("toolu_01")
        self._assistant(
            {"type": "tool_use", "id": call_id, "name": name, "input": arguments, "caller": {"type": "direct"}}
        )
        caller = self._last_uuid
        if self._dice.random() < 0.3:
            hook = {"type": "hook_progress", "hookEvent": "PostToolUse", "hookName": f"PostToolUse:{name}"}
            self.record("progress", data=hook, parentToolUseID=call_id, toolUseID=call_id)
        block = {"tool_use_id": call_id, "type": "tool_result", "content": output, "is_error": failed}
        self._user([block], toolUseResult=details, sourceToolAssistantUUID=caller)

    def record(self, kind: str, **fields: object) -> None:
        self.time += self._dice.randrange(50, 6000)
        parent, self._last_uuid = self._last_uuid, self._uuid()
        stamp = {"uuid": self._last_uuid, "timestamp": to_iso(self.time)}
        self._write({"parentUuid": parent, "type": kind, **fields, **stamp, **self.common})

    def _user(self, content: object, **fields: object) -> None:
        self._reply = None
        self.record("user", promptId=self._prompt_id, message={"role": "user", "content": content}, **fields)

    def _assistant(self, block: Record) -> None:
        # One reply spans several lines, a block on each.
        self._reply = self._reply or (self._token("msg_01"), self._token("req_01"))
        created = self._dice.randrange(20_000)
        tokens = {
            "input_tokens": created % 9,
            "cache_creation_input_tokens": created,
            "cache_read_input_tokens": self.size // 12 % 180_000,
            "output_tokens": created % 900,
            "cache_creation": {"ephemeral_1h_input_tokens": created, "ephemeral_5m_input_tokens": 0},
        }
        message = {
            "model": "claude-opus-4-6",
            "id": self._reply[0],
            "type": "message",
            "role": "assistant",
            "content": [block],
            "stop_reason": "tool_use" if block["type"] == "tool_use" else None,
            "stop_sequence": None,
            "usage": {
                **tokens,
                "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
                "service_tier": "standard",
            },
        }
        self.record("assistant", message=message, requestId=self._reply[1])

    def _uuid(self) -> str:
        return as_uuid(self._dice.randbytes(16).hex())

    def _token(self, prefix: str) -> str:
        return prefix + base64.b64encode(self._dice.randbytes(18), b"Ab").decode()[:22]

    def _write(self, record: Record) -> None:
        self.size += self._file.write(msgspec.json.encode(record) + b"\n")
