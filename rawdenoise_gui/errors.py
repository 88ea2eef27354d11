"""The exception whose message is shown to the user."""


class UserError(Exception):
    """A cause that the user can act on, as one line. The caller that reports it prepends the file's name."""
