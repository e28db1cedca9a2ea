"""Expressions in x: trees, prefix notation, typed text, derivatives and normal forms."""
