"""Writes conversations from any source as Markdown or as corpus JSON."""
