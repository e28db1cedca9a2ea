"""The integer-sequence workload."""
