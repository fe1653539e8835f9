"""Cline, current and older, and its fork Roo Code."""

from chatvault.sources.cline.source import ClineSource, RooSource

__all__ = ["ClineSource", "RooSource"]
