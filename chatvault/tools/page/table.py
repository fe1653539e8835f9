"""The page's own tools."""

from chatvault.tools.catalog import Effect, Tool

ACTIVITY = Tool("page.activity.count_activity", "Count conversations by period, project and platform.")
HEADING = Tool("page.heading.describe_conversation", "All about a conversation but its messages.")
MESSAGES = Tool("page.messages.read_messages", "A range of messages. Only what was said comes with its text.")
MESSAGE = Tool("page.messages.read_message", "One message with its text, or with a part of a long one.")
FIND = Tool("page.finding.find_in_conversation", "The messages of one conversation that hold a text.")
MEMORIES = Tool("page.memories.list_memories", "The memories, enabled or not.")
REVIEW = Tool("page.memories.review_memory", "Enable, disable or delete a memory.", Effect.REPLACES)
