"""The one exception that stands for a mistake of the user's."""


class InputError(ValueError):
    """Something the user can mend. The message names the cause and is shown without a traceback."""
