"""Text completions, as a reader in front of the chat path."""
