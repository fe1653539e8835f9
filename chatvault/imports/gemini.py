"""Gemini: Google Takeout's activity log, with one record for each exchange."""

import re
from collections.abc import Callable, Iterator
from hashlib import sha256
from urllib.parse import unquote

from chatvault.errors import Unreadable
from chatvault.imports.bundle import Bundle
from chatvault.imports.chats import Chat, Part, Turn, chained
from chatvault.imports.reading import Reader
from chatvault.imports.values import Json, at, first, items, text
from chatvault.sources.corpus.roles import ASSISTANT, USER

_PROMPTED = re.compile(r"(?:Prompted|Eingegebener Prompt:|Prompt\s:|送信したメッセージ:|Pokyn)(?:\s|\Z)")
_NO_CHAT = re.compile(r"(?:Used|Selected|Gave feedback)\b")
_CHAT_LINK = re.compile(r"gemini\.google\.com/(?:u/\d+/)?(?:app|gem/[\w-]+)/(\w+)")
# A chat's records lie anywhere in the log. Past this many characters they are stored, and the rest joins them later.
_HELD_CHARACTERS = 16 << 20


class Gemini(Reader):
    def __init__(self, bundle: Bundle, warn: Callable[[str], None]) -> None:
        super().__init__(bundle, warn)
        self._held: dict[str, list[Turn]] = {}
        self._characters = 0
        self._rooms: dict[str, int] = {}  # what each chat may still hold in files

    def recognises(self, record: Json) -> bool:
        product = first(record, "header").lower()
        return ("gemini" in product or "bard" in product) and ("title" in record or "safeHtmlItem" in record)

    def read(self, record: Json) -> Iterator[Chat]:
        title, answers = first(record, "title").strip(), items(record.get("safeHtmlItem"))
        if _NO_CHAT.match(title) and not answers:
            raise Unreadable("it is an activity, not a chat")
        link = _CHAT_LINK.search(text(record.get("details"), record.get("titleUrl")))
        if link:
            self._room = self._rooms.get(link[1], self._room)
        prefix = _PROMPTED.match(title)
        prompt = Part(USER, title[prefix.end() :] if prefix else title)
        parts, time = [prompt], self.time(record.get("time"))
        subtitles = items(record.get("subtitles"))
        files = [record.get("imageFile"), *items(record.get("attachedFiles")), *(at(s, "url") for s in subtitles)]
        for name in dict.fromkeys(unquote(text(file)) for file in files if file):
            parts += self._file(prompt, name)
        if not prefix:  # a Canvas, whose text is in the subtitles
            parts.append(Part(ASSISTANT, text([at(line, "name") for line in subtitles if not at(line, "url")])))
        for answer in answers:
            parts += self._answer(first(answer, "html"))
        # Places in the log shift between exports, and its HTML form has no milliseconds.
        moment = time // 1000 if time else first(record, "time")
        key = sha256(f"{moment} {' '.join(prompt.text.split())}".encode()).hexdigest()[:24]
        turn = Turn(key, "", time, parts)
        if not link:
            yield Chat(id=key, title="", turns=[turn], is_log=True)
            return
        self._rooms[link[1]] = self._room
        self._held.setdefault(link[1], []).append(turn)
        self._characters += sum(len(part.text) + 200 for part in parts)
        inline = (image.get("dataBase64") for part in parts for image in part.images)
        self._characters += sum(len(data) for data in inline if isinstance(data, str))
        if self._characters > _HELD_CHARACTERS:
            yield from self.finish()

    def finish(self) -> Iterator[Chat]:
        held, self._held, self._characters = self._held, {}, 0
        for key, turns in held.items():
            distinct = {turn.id: turn for turn in reversed(turns)}.values()
            yield Chat(id=key, title="", turns=chained(sorted(distinct, key=lambda turn: turn.time or 0)), is_log=True)

    def _answer(self, markup: str) -> list[Part]:
        from bs4 import BeautifulSoup
        from markdownify import MarkdownConverter

        page, answer = BeautifulSoup(f"<div>{markup}</div>", "html.parser"), Part(ASSISTANT, "")
        parts = [answer]
        for image in page.find_all("img"):
            if not (source := text(image.get("src"))).startswith("http"):
                parts += self._file(answer, unquote(source), is_image=True)
                image.decompose()
        converter = MarkdownConverter(
            heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False
        )
        answer.text = converter.convert_soup(page).strip()
        return parts

    def _file(self, part: Part, name: str, is_image: bool = False) -> list[Part]:
        if name.startswith("data:"):
            return self.attach(part, name, is_image=True)
        return self.attach(part, name if self.bundle.find(name) else name.rpartition(".")[0], name, is_image=is_image)
