"""Reads whole threads and turns, and exports and imports them."""
