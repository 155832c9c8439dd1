"""What the gateway runs for a model. `toolkit.py` lists the tools, and `function.py` is what they have in common."""
