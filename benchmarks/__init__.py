"""Timings of Ablata, and the baselines that it is measured against. Run them with `python -m`."""
