"""The failures that the command line reports as one message, without a traceback."""


class InputError(Exception):
    """Something the user can put right. The message names the offending value and the remedy."""
