"""The exception type for user-facing errors."""


class WearerError(Exception):
    """Invalid input, or a state that the user can correct. The message names the cause and needs no traceback."""
