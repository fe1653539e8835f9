"""Tells the caller which typos were corrected, without giving away a word that stands only in a secret."""

import re
from itertools import chain

from chatvault.index.words import fold
from chatvault.search.conversations import Conversations
from chatvault.search.request import Filters, Page, Request

_WORD = re.compile(r"\w+")
_WITNESSES = 5  # conversations in which a corrected word is looked for


def with_corrections_named(view: Conversations, page: Page) -> Page:
    for typo, word in page.corrected.items():
        exact = Request(word, "any", "matches", Filters(), 0, _WITNESSES, 0.0)
        if _shows(view, page, word) or _shows(view, view.search(exact), word):
            page.notes.append(f'No conversation has "{typo}", so "{word}" was searched for instead.')
            continue
        page.notes.append(f'No conversation has "{typo}", so a similar word was searched for instead.')
        for match in page.matches:
            if match.explanation:
                match.explanation.words.pop(word, None)
    return page


def _shows(view: Conversations, page: Page, word: str) -> bool:
    """Whether it stands in a snippet or title, whose secrets are masked."""
    snippets = (snippet.text for match in page.matches for snippet in match.snippets)
    conversations = (view.conversation(match.row) for match in page.matches)
    titles = (f"{found.title} {found.local_title or ''}" for found in conversations)
    return any(word in _WORD.findall(fold(text)) for text in chain(snippets, titles))
