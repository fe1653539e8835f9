"""Codex CLI's rollouts."""

from chatvault.sources.codex.source import CodexSource

__all__ = ["CodexSource"]
