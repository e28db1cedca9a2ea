"""Results that were computed elsewhere, made into a study: a reader for each kind, then arms and seeds."""
