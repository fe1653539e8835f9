"""Sets chatvault beside tantivy and SQLite FTS5, for speed and for ranking quality. It does not ship."""
