"""How much a word counts, by the kind of message that holds it. Tallies store these: a change needs a new index."""

import numpy as np

from chatvault.model import Kind

_WEIGHTS = {
    Kind.PROMPT: 1.0,
    Kind.REPLY: 1.0,
    Kind.THINKING: 0.6,
    Kind.TOOL_CALL: 0.6,
    Kind.TOOL_RESULT: 0.45,
    Kind.SUMMARY: 0.8,
    Kind.CONTEXT: 0.01,
    Kind.ECHO: 0.01,
    Kind.TITLE: 1.3,
}
KIND_WEIGHTS = np.array([_WEIGHTS[kind] for kind in Kind], np.float32)
WEIGHT_STEP = 0.01  # a tally keeps a weight in one byte
