"""The commands that the two built-in workloads bring, found through the entry point `ablata.commands`."""
