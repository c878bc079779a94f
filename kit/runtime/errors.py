"""The failures that are reported in one message, without a traceback."""


class KitError(Exception):
    """A check or a submission failed."""


class InputError(KitError):
    """A file or an argument cannot be used. The message names it, the cause and the fix."""
