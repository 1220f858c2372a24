"""The failures that are shown to a user as one message, without a traceback."""


class InputError(ValueError):
    """Something the user can mend. The message names the cause."""


class NotConvergedError(RuntimeError):
    """A fit found no minimum."""
