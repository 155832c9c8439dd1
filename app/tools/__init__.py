"""What the gateway runs for a model. `tool_services.py` lists the tools; `function.py` is what they share."""
