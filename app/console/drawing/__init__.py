"""Turns records into what templates draw. Nothing here reads a request or the database."""
