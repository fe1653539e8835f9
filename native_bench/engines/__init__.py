"""Three engines that do one job: index the configured history, and answer as `search_conversations` does."""

OURS, TANTIVY, FTS5 = NAMES = ("chatvault", "tantivy", "fts5")
