"""The full-text index: what a turn is found by, how it gets there, and the queries."""
