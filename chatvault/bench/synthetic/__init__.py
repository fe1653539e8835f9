"""Seeded, made-up chat histories with the statistics of real ones. Start at `history.generate`."""
