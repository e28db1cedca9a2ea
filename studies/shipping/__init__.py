"""Takes a study, its files and Ablata itself to a cluster."""
