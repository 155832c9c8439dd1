"""The bulk work of an audit: thread summaries, exports and imports."""
