"""The result store: the only record of what has run."""
