"""The only code that calls a model, and what is known of each one. `meter.py` is the way in."""
