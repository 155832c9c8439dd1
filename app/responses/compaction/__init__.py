"""Summaries of long histories, and the sealed items that carry them."""
