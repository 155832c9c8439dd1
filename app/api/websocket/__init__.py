"""WebSocket mode on `/responses`."""
