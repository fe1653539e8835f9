"""Code, coloured by Pygments."""

import re
from functools import lru_cache
from html import escape

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.util import ClassNotFound

_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")


def render_code(text: str, language: str = "", path: str = "") -> str:
    lexer = _lexer(language[:40].lower(), re.split(r"[/\\]", path)[-1][-100:])
    return f'<pre class="code"><code>{highlight(text, lexer, _FORMATTER) if lexer else escape(text)}</code></pre>'


@lru_cache(maxsize=256)
def _lexer(language: str, file_name: str) -> Lexer | None:
    if not language and not file_name:
        return None
    try:
        lexer = (get_lexer_by_name if language else get_lexer_for_filename)(language or file_name, stripnl=False)
    except ClassNotFound:
        return None
    # This one reads its input as Python literals, and drops or rewrites what is none.
    return None if lexer.name == "Raw token data" else lexer
