"""The files that `ablata new` starts a study from."""
