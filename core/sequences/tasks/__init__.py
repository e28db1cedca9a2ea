"""The eight tasks, one file each. `table` lists them."""
