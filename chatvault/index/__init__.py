"""The inverted index: immutable segments, snapshots over them, and the cache that processes share."""

# In the cache's path, so that installed releases with different byte layouts can share a machine.
LAYOUT_VERSION = 9
# Raised when the layout holds but a reader, the tokenizer or a stored weight changed: index again.
CONTENT_VERSION = 4
