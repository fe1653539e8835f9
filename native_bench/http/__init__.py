"""Many clients at once on one HTTP server."""
