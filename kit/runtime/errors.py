"""The failures that are reported in one message, without a traceback."""


class KitError(Exception):
    """A check or a submission failed."""


class WrongDataset(KitError):
    """A file of the models' dataset is missing or changed. The kit looks for this name in a commit run's log."""


class InputError(KitError):
    """A file or an argument cannot be used. The message names it, the cause and the fix."""
