"""The client side of MCP servers."""
