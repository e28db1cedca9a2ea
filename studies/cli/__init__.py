"""The `ablata` command. Each module imports its heavy libraries inside the command that uses them."""
