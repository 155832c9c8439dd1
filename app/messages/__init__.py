"""Anthropic's Messages API, as a reader in front of the chat path. `encoders/messages.py` writes its replies."""
