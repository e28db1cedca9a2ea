"""Optuna searches whose whole state is in the store."""
