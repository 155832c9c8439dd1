"""Turns the files in a request into text and images, which are all that Sarvam reads."""
