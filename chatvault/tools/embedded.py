"""Answers tools from the embedded index."""

from chatvault.tools.context import Context

EmbeddedContext = Context
