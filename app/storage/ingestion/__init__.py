"""The write path of ratings and events: id resolution, deduplication and group commit."""
