"""The failures that are reported in one message, without a traceback."""

import re
import traceback
from pathlib import Path


class KitError(Exception):
    """A check or a submission failed."""


class WrongDataset(KitError):
    """A file of the models' dataset is missing or changed. The kit looks for this name in a commit run's log."""


class InputError(KitError):
    """A file or an argument cannot be used. The message names it, the cause and the fix."""


def describe_error(error: Exception) -> str:
    """On one line, with its last place that is in neither the kit nor a library."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [f for f in frames if not re.search(r"site-packages|^<frozen|[/\\]kit[/\\]|lib[/\\]python", f.filename)]
    place = f" in {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
    return f"{type(error).__name__}{place}: {' '.join(str(error).split())[:300].rstrip('.')}"
