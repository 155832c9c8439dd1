"""GBNF grammars, which Sarvam cannot enforce."""
