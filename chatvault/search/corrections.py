"""Tells the caller which typos were corrected, without giving away a word that stands only in a secret."""

import re
from collections.abc import Callable, Iterable

from chatvault.index.words import fold
from chatvault.search.request import Page

_WORD = re.compile(r"\w+")


def name_corrections(page: Page, texts: Callable[[Page], Iterable[str]], search: Callable[[str], Page]) -> None:
    """`texts` are what a page shows, with its secrets masked. `search` finds one exact word."""

    def shows(shown: Page, word: str) -> bool:
        return any(word in _WORD.findall(fold(text)) for text in texts(shown))

    for typo, word in page.corrected.items():
        if shows(page, word) or shows(search(word), word):
            page.notes.append(f'No conversation has "{typo}", so "{word}" was searched for instead.')
            continue
        page.notes.append(f'No conversation has "{typo}", so a similar word was searched for instead.')
        for match in page.matches:
            if match.explanation:
                match.explanation.words.pop(word, None)
