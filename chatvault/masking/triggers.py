"""Finds the places where a secret may be, and hands each to its rule."""

import re

_WORDS = re.compile(rb"key|token|secret|pass|pwd|auth|bearer|://")
_TOKEN = re.compile(
    rb"(?<![A-Za-z0-9])(?:sk-(?:ant-|proj-)?|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|AKIA|AIza|hf_|eyJ)"
    rb"(?=[\w.-]{0,30}[A-Z0-9])([\w.-]{16,})"
)
_VALUE = re.compile(rb"""\w{0,20}\\?["']? ?[=:] ?\\?["']?(?=[^\s"'\\(\[]{0,30}[0-9])([^\s"'\\(\[$<*]{8,})""")
_URL = re.compile(rb"://[^\s:/@]{0,64}:([^\s/@*]{3,100})@")
_KEY = re.compile(rb"KEY-----((?:(?:\s|\\n){1,8}[A-Za-z0-9+/=]{4,})+)")


def find_secrets(data: bytes) -> list[tuple[int, int]]:
    """The byte spans of the secret values in a text: sorted, disjoint, and on character boundaries."""
    spans = [match.span(1) for match in _TOKEN.finditer(data)]
    for word in _WORDS.finditer(data.lower()):
        at = word.start()
        match = _URL.match(data, at) or _VALUE.match(data, word.end())
        if not match and data.endswith(b"PRIVATE ", 0, at):
            match = _KEY.match(data, at)
        if match:
            spans.append(match.span(1))
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
