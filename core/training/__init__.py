"""The one training loop, its checkpoints, and the driver for runs that share a device."""
