"""Masks messages and headings, and keeps what they said beside them for an owner who asks."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import astuple, replace

from chatvault.fingerprints import close_chain
from chatvault.masking import mask_text, mask_texts
from chatvault.model import Conversation, Message, ToolCall

if TYPE_CHECKING:
    from chatvault.masking.sieve import Spellings


class MaskedMessage(Message, kw_only=True, gc=False):
    written: Message
    values: int


class Heading(Struct, array_like=True, gc=False):
    """The fields of a conversation that masking changes."""

    title: str
    local_title: str | None
    summary: str
    ending: str
    changed_files: tuple[str, ...]
    fingerprint: str

    @staticmethod
    def of(found: Conversation) -> "Heading":
        ending = found.ending.text if found.ending else ""
        return Heading(found.title, found.local_title, found.summary, ending, found.changed_files, found.fingerprint)

    def over(self, found: Conversation) -> Conversation:
        return replace(
            found,
            title=self.title,
            local_title=self.local_title,
            summary=self.summary,
            ending=found.ending and replace(found.ending, text=self.ending),
            changed_files=self.changed_files,
            fingerprint=self.fingerprint,
        )


def masked_messages(messages: Sequence[Message], spellings: "Spellings | None" = None) -> list[Message]:
    """Each that holds a secret becomes a `MaskedMessage`. `spellings` are those of their texts."""
    others = [
        (place, other)
        for place, message in enumerate(messages)
        if message.call or message.formatted_text
        for other in _other_texts(message)
        if other not in message.text
    ]
    found, masked = mask_texts([message.text for message in messages], spellings), list(messages)
    for place in {*found, *(others[number][0] for number in mask_texts([text for _, text in others]))}:
        written = messages[place]
        text, values = found.get(place, (written.text, 1))
        shown = replace(
            written,
            text=text,
            formatted_text=written.formatted_text and _masked_part(written.formatted_text, written.text, text),
            call=written.call and _masked_call(written.call, written.text, text),
        )
        masked[place] = MaskedMessage(*astuple(shown), written=written, values=values)
    return masked


def values_masked(messages: Sequence[Message]) -> int:
    return sum(message.values for message in messages if type(message) is MaskedMessage)


def masked_conversation(found: Conversation, in_messages: int, digest: int) -> Conversation:
    """It is `found` itself if neither it nor its messages hold a secret.

    A hash of the text as written would let a guess be tested, so `digest`, that of the masked messages, stands in.
    """
    own = Heading.of(found)
    texts = [own.title, own.local_title or "", own.summary, own.ending, *own.changed_files]
    texts += [title for _, title in found.titles_for_records] + [commit.subject for commit in found.commits]
    masked = mask_texts(texts)
    if not masked and not in_messages:
        return found
    rest = (masked[at].text if at in masked else text for at, text in enumerate(texts))
    title, local_title, summary, ending, *files = islice(rest, 4 + len(own.changed_files))
    fingerprint = close_chain(chain := digest.to_bytes(8), title)
    shown = Heading(title, own.local_title and local_title, summary, ending, tuple(files), fingerprint).over(found)
    shown.untitled_chain = found.untitled_chain and chain.hex()
    shown.titles_for_records = tuple((key, next(rest)) for key, _ in found.titles_for_records)
    shown.commits = tuple(replace(commit, subject=next(rest)) for commit in found.commits)
    # A heading mostly repeats the messages.
    shown.masked = in_messages or max(own.values for own in masked.values())
    return shown


def _other_texts(message: Message) -> list[str]:
    call = message.call
    in_call = (call.command or "", *call.paths, *(call.open_tasks or ())) if call else ()
    return [message.formatted_text or "", *in_call]


def _masked_call(call: ToolCall, whole: str, masked: str) -> ToolCall:
    return replace(
        call,
        paths=tuple(_masked_part(path, whole, masked) for path in call.paths),
        command=call.command and _masked_part(call.command, whole, masked),
        open_tasks=call.open_tasks and tuple(_masked_part(task, whole, masked) for task in call.open_tasks),
    )


def _masked_part(part: str, whole: str, masked: str) -> str:
    """What stands around it in the message may be all that gives a secret away."""
    start = whole.find(part)
    return masked[start : start + len(part)] if start >= 0 else mask_text(part)
