"""What runs inside a run's own process. It imports only the standard library, as a cold `python` has."""
