"""The user's own last step, run from its module's text. Axes: w windows, c classes."""

import __future__

import sys
import time
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from kit.runtime.audio import Floats
from kit.runtime.errors import InputError, describe_error

MADE_UP_FILES = 3


class OwnFunctionFailed(InputError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"The plan's function {name} {cause}. Correct it, and build again.")


def run_as_module(name: str, source: str | bytes, file: str, package: str = "", flags: int = 0) -> ModuleType:
    sys.modules[name] = module = ModuleType(name)  # dataclasses look for it there
    module.__file__, module.__package__ = file, package
    exec(compile(source, file, "exec", flags), vars(module))
    return module


class OwnFunction:
    def __init__(self, name: str, source: str) -> None:
        self.name, (module_name, _, attribute) = name, name.partition(":")
        flags = __future__.annotations.compiler_flag  # or Kaggle's Python would evaluate what the dry run's does not
        try:
            module = run_as_module("own_post_module", source, f"{module_name}.py", flags=flags)
            self.function = getattr(module, attribute)
        except Exception as error:
            raise OwnFunctionFailed(name, f"cannot be loaded ({describe_error(error)})") from error

    def __call__(self, file_wc: Floats, classes: Sequence[str], stem: str) -> Floats:
        try:
            changed_wc = np.asarray(self.function(file_wc.copy(), list(classes), stem), np.float32)
        except Exception as error:
            raise OwnFunctionFailed(self.name, f"failed on {stem} ({describe_error(error)})") from error
        if changed_wc.shape != file_wc.shape or not np.isfinite(changed_wc).all():
            raise OwnFunctionFailed(self.name, f"must return finite scores of the shape {file_wc.shape} for {stem}")
        return changed_wc

    def seconds_per_file(self, windows: int, classes: Sequence[str], stem: str) -> float:
        """Measured on made-up scores. The least counts, since a first call may set things up."""
        seconds = []
        for file_wc in np.random.default_rng(0).random((MADE_UP_FILES, windows, len(classes)), np.float32):
            started = time.monotonic()
            self(file_wc, classes, stem)
            seconds.append(time.monotonic() - started)
        return min(seconds)
