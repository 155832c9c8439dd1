"""Stored items as text for people."""
