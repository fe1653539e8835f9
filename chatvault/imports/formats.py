"""The table of export formats. A record goes to the first reader that recognises it."""

from typing import NamedTuple

from chatvault.imports import chatgpt, claude, corpus, deepseek, gemini, grok, open_webui
from chatvault.imports.reading import Reader
from chatvault.store.importing import OWN_FORMAT


class Format(NamedTuple):
    reader: type[Reader]
    accepted: str  # for the person whose file is no export


# The key is the platform, and the start of each id.
FORMATS = {
    OWN_FORMAT: Format(corpus.Corpus, "chatvault: corpus JSON, as from chatvault export --format json"),
    "chatgpt": Format(chatgpt.ChatGpt, "ChatGPT: conversations.json, or shards such as conversations-000.json"),
    "claude": Format(claude.Claude, "Claude.ai: conversations.json (a manifest holds only the links to its zips)"),
    "gemini": Format(gemini.Gemini, "Gemini: Google Takeout's My Activity for Gemini Apps, as JSON or HTML"),
    "open-webui": Format(open_webui.OpenWebUi, "Open WebUI: the JSON file of exported chats"),
    "deepseek": Format(deepseek.DeepSeek, "DeepSeek: conversations.json, or the files in chat_sessions"),
    "grok": Format(grok.Grok, "Grok: prod-grok-backend.json"),
}
