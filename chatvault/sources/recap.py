"""How a session has ended so far and what it changed last, kept up to date piece by piece for any transcript."""

import re

from msgspec import Struct

from chatvault.calls.paths import relative
from chatvault.calls.touches import CHANGES, touches_of
from chatvault.model import Action, Ending, EndState, Kind, Message, Outcome
from chatvault.sources.text import opening

RECENT_FILES = 6
BARE_COMMAND = re.compile(r"\s*/[\w:.-]+\s*")
_ENDING_CHARS = 160
_MAX_WAITING = 64
_MAY_CHANGE = frozenset({Action.EDIT, Action.CREATE, Action.RUN})


class Recap(Struct, array_like=True):
    ending: Ending | None = None
    changed: list[str] = []  # as written; the latest last
    waiting: dict[int, list[str]] = {}  # what each call will have changed, once it succeeds

    def absorb(self, messages: list[Message], first_index: int, cwd: str | None) -> None:
        waiting, changed = self.waiting, []
        for index, message in enumerate(messages, first_index):
            if call := message.call:
                if call.action in _MAY_CHANGE and message.kind is not Kind.ECHO:
                    for path, operation in touches_of(call, message.text):
                        if operation in CHANGES:
                            waiting[index] = [*waiting.get(index, ())[1 - RECENT_FILES :], path]
            elif waiting and (result := message.result) and result.call_index in waiting:
                paths = waiting.pop(result.call_index)
                if result.outcome is Outcome.OK:
                    changed += paths
        self.waiting = dict(list(waiting.items())[-_MAX_WAITING:])
        self._keep_latest(changed, cwd)
        for place in reversed(range(len(messages))):
            if state := _end_state(message := messages[place]):
                text = message.call.command if message.call and message.call.command else message.text
                self.ending = Ending(state, first_index + place, opening(text, _ENDING_CHARS))
                break

    def _keep_latest(self, changed: list[str], cwd: str | None) -> None:
        latest: dict[str, None] = {}
        for path in reversed(self.changed + changed):
            latest[relative(path, cwd)] = None
            if len(latest) == RECENT_FILES:
                break
        self.changed = list(reversed(latest))


def _end_state(message: Message) -> EndState | None:
    """None for a message that says nothing of how the work stands, such as `/exit` or a reminder."""
    if message.kind is Kind.REPLY and message.text:
        return EndState.ANSWERED
    if message.kind is Kind.PROMPT and not message.call and not BARE_COMMAND.fullmatch(message.text):
        return EndState.UNANSWERED
    if message.kind is Kind.TOOL_CALL:
        return EndState.UNFINISHED
    if message.kind is Kind.TOOL_RESULT and message.result and message.result.outcome is not Outcome.OK:
        return EndState.FAILED if message.result.outcome is Outcome.FAILED else EndState.REFUSED
    return None
