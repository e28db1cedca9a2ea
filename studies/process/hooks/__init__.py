"""On the PYTHONPATH of every run."""
