"""What a run read, and whether that is still as it was."""
