"""Keeps the index fresh: what changed, who reads it, and when the result is committed."""
