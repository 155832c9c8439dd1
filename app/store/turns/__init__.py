"""Saves and loads turns, and the threads and conversations that they belong to."""
