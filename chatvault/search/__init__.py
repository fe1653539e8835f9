"""Matching, ranking and snippets over a snapshot."""
