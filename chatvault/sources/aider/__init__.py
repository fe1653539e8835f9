"""aider's `.aider.chat.history.md`, which holds all sessions of a project."""
