"""Forgetting, in three steps that stand alone: `choosing`, `preview` and `removing`."""
