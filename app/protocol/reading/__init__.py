"""Reads a request's input into items, within limits."""
