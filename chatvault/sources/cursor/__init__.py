"""Cursor: the editor's database and the agent's transcripts."""

from chatvault.sources.cursor.source import CursorSource

__all__ = ["CursorSource"]
