"""Markdown, in which HTML is text, only web and mail links lead anywhere, and no image is loaded."""

import re
from collections.abc import Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock, hr
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict

from chatvault.web.rendering.code import render_code
from chatvault.web.rendering.diffs import render_patch

# Emphasis needs at most three, so a longer run is a masked secret.
_MASK = re.compile(r"\*{4,}")
_LIVE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_BARE_LINK = re.compile(r"(https?://[^\s<>\"'`*]*[^\s<>\"'`*.,;:!?)\]])")
_MAX_NESTING = 100


class TooDeep(Exception):
    """The parser would leave out what is nested further."""


def render_markdown(text: str) -> str:
    tokens = _PARSER.parse(text)
    if any(token.level >= _MAX_NESTING - 1 for token in tokens):
        raise TooDeep
    html: str = _PARSER.renderer.render(tokens, _PARSER.options, {})
    return html


def _link(address: str) -> str:
    if _LIVE_LINK.match(address):
        return f'<a href="{escape(address)}" title="{escape(address)}" target="_blank" rel="noopener noreferrer">'
    return f'<a class="dead" title="{escape(address)}">'


class _Renderer(RendererHTML):
    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        language, text = next(iter(tokens[idx].info.split()), ""), tokens[idx].content
        return render_patch(text) if language in ("diff", "patch") else render_code(text, language)

    code_block = fence

    def link_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        env["in_link"] = True
        return _link(str(tokens[idx].attrs["href"]))

    def link_close(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        env["in_link"] = False
        return "</a>"

    def text(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        pieces = [tokens[idx].content] if env.get("in_link") else _BARE_LINK.split(tokens[idx].content)
        return "".join(
            f"{_link(piece)}{escape(piece)}</a>" if at % 2 else escape(piece) for at, piece in enumerate(pieces)
        )

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        address = str(tokens[idx].attrs["src"])
        label = f'<span class="unloaded">Image, not loaded: {escape(tokens[idx].content or address[:200])}</span>'
        return label if env.get("in_link") else f"{_link(address)}{label}</a>"

    def td_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        # The parser aligns by a style attribute, which the page's policy forbids.
        side = str(tokens[idx].attrs.get("style", "")).removeprefix("text-align:")
        return f'<{tokens[idx].tag} class="{side}">' if side else f"<{tokens[idx].tag}>"

    th_open = td_open


def _mask_as_text(state: StateInline, silent: bool) -> bool:
    if mask := _MASK.match(state.src, state.pos, state.posMax):
        state.pending += "" if silent else mask[0]
        state.pos = mask.end()
    return mask is not None


def _rule_unless_mask(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    return not _MASK.search(state.src, state.bMarks[line], state.eMarks[line]) and hr(state, line, end, silent)


_PARSER = MarkdownIt("js-default", {"html": False, "breaks": True, "maxNesting": _MAX_NESTING}, renderer_cls=_Renderer)
_PARSER.disable("reference")  # it would swallow a pasted line such as "[ERROR]: timeout"
_PARSER.inline.ruler.before("emphasis", "mask", _mask_as_text)
_PARSER.block.ruler.at("hr", _rule_unless_mask, {"alt": ["paragraph", "reference", "blockquote", "list"]})
