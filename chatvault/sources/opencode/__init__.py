"""opencode: its databases and its older files."""

from chatvault.sources.opencode.source import OpencodeSource

__all__ = ["OpencodeSource"]
