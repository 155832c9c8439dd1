"""Turns what generation reports into the bytes of each API's stream."""
