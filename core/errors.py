"""The error that people see as one short message, without a traceback."""


class InputError(ValueError):
    """Bad input. The message names the cause and, where there is one, the fix."""
