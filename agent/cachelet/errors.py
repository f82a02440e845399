"""The errors that are meant for a person to read."""


class InputError(Exception):
    """A file, flag or value that cannot be used. The message names the thing, the cause and the way out."""


class OperationError(Exception):
    """The input was fine, but the node would not let us do it."""
