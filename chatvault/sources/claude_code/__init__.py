"""Claude Code's transcripts."""

from chatvault.sources.claude_code.source import ClaudeCodeSource

__all__ = ["ClaudeCodeSource"]
