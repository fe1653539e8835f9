"""`describe_conversation`."""

from msgspec.structs import replace

from chatvault.tools.arguments import Arguments, Text
from chatvault.tools.context import Context
from chatvault.tools.reading import GetArguments, ShownConversation, get_conversation
from chatvault.tools.replies import Record, shown_title


class HeadingArguments(Arguments, kw_only=True):
    id: Text


class Subagent(Record, kw_only=True):
    id: str
    title: str


class Heading(Record, kw_only=True):
    conversation: ShownConversation
    subagents: list[Subagent]


def describe_conversation(context: Context, arguments: HeadingArguments) -> Heading:
    view, found = context.view, get_conversation(context, GetArguments(id=arguments.id, limit=0))
    subagents = [
        Subagent(id=name, title=shown_title(view.conversation(row).title, context.max_bytes))
        for name in view.subagents(found.id)
        if (row := view.find(name)) is not None
    ]
    # Here all subagents are listed, so the note that sends a model elsewhere for some would be wrong.
    notes = [note for note in found.notes if "more subagents" not in note]
    return Heading(conversation=replace(found, subagents=[], notes=notes), subagents=subagents)
