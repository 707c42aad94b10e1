"""The exceptions that muster raises."""


class Error(RuntimeError):
    """muster could not do what it was asked to."""


class InvalidError(Error, ValueError):
    """The request was wrong, and nothing was changed."""


class TooLargeError(Error, ValueError):
    """A call or its result is over the limit on size."""


class InterpreterError(Error):
    """The interpreter that was to run a call has crashed, or cannot start."""


class RemoteError(Error):
    """An exception on a node. The message holds its traceback there."""
