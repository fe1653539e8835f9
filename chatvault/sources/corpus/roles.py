"""The roles in a corpus file. They also say what a message is, since a role survives every reader and every save."""

from chatvault.model import Kind

USER = "user"
ASSISTANT = "assistant"
THINKING = "thinking"
TOOL_CALL = "tool call"
TOOL = "tool"
ATTACHMENT = "attachment"
SYSTEM = "system"
ABANDONED = " (abandoned branch)"  # ends the role of a message that an edit or a retry left behind

_KINDS = {
    USER: Kind.PROMPT,
    "human": Kind.PROMPT,
    THINKING: Kind.THINKING,
    TOOL_CALL: Kind.TOOL_RESULT,  # a TOOL_CALL would need a structured call
    TOOL: Kind.TOOL_RESULT,
    ATTACHMENT: Kind.TOOL_RESULT,
    SYSTEM: Kind.CONTEXT,
}


def kind_of(role: str) -> Kind:
    role = role.strip().lower()
    kind = _KINDS.get(role.removesuffix(ABANDONED), Kind.REPLY)
    # Like thinking, an abandoned turn is a draft: it is found, but ranks below what was kept.
    return Kind.THINKING if role.endswith(ABANDONED) and kind in (Kind.PROMPT, Kind.REPLY) else kind
