"""Computing what the store lacks: the schedule in the driver, and the attempts in the workers."""
