"""The kind of a question says where its answer is likely to stand."""

from collections.abc import Collection
from typing import Literal

from chatvault.index.arrays import Array
from chatvault.index.weights import KIND_WEIGHTS
from chatvault.model import Kind

Question = Literal["error", "implementation", "analysis", "general"]

_SIGNS: dict[Question, str] = {
    "error": "error errors exception traceback panic fatal crash crashed fail fails failed failing failure denied",
    "implementation": "implement implemented write wrote add added create created refactor refactored script command",
    "analysis": "why explain compare comparison decide decided decision reason tradeoff tradeoffs analysis",
}
_FAVOURED: dict[Question, Kind] = {
    "error": Kind.TOOL_RESULT,
    "implementation": Kind.TOOL_CALL,
    "analysis": Kind.THINKING,
}
_FAVOURED_WEIGHT = 0.9


def kind_of_question(words: Collection[str]) -> Question:
    if any(word.endswith(("error", "exception")) for word in words):
        return "error"
    return next((kind for kind, signs in _SIGNS.items() if not set(signs.split()).isdisjoint(words)), "general")


def kind_weights(question: Question) -> Array:
    weights = KIND_WEIGHTS.copy()
    if question in _FAVOURED:
        weights[_FAVOURED[question]] = _FAVOURED_WEIGHT
    return weights
