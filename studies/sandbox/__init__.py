"""A run's own view of the study's folder, and the record of what it read."""
