"""Tables and statistics over stored results. Nothing here trains or writes to the store."""
