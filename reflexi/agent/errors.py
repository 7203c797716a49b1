"""The one error that users see."""


class UserError(Exception):
    """Bad input or set-up. The message is one sentence that names the cause and, if there is one, the remedy."""
