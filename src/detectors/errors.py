"""The failures that the command line reports as one message, without a traceback."""


class InputError(Exception):
    """Something the user can put right. The message names the offending value and the remedy."""


class PeerError(Exception):
    """Another process of the run failed, and has printed its own traceback."""


class StoppedError(Exception):
    """The run was asked to stop, and has saved what it needs to resume."""
