"""Copilot's chat sessions in VS Code."""
