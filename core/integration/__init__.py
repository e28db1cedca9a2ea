"""Symbolic integration as translation: expressions, corpora, a model, and verification."""
