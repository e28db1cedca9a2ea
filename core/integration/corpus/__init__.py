"""Corpora of integrands and antiderivatives: generated, imported, stored and scored by SymPy."""
