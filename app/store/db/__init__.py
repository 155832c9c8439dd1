"""Connects to SQLite or PostgreSQL, and holds the SQL helpers that differ between them."""
