"""The errors that mfnb raises on purpose."""


class InputError(ValueError):
    """A file or an argument cannot be used. The message names the place and the remedy."""


class Cancelled(Exception):
    """The user stopped long work."""
