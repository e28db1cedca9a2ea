"""The study file: reading it, checking it, and changing it from the command line."""
