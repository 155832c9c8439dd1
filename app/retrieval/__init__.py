"""Embeddings and reranking: one metered call each, of which only the usage is stored."""
