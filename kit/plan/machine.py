"""Kaggle's machine, and processes that are held to its instruction set and core count."""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import psutil

from kit.data.documents import Document, read_toml, write_text
from kit.data.resources import SHIPPED
from kit.runtime.crew import CORES_VARIABLE
from kit.runtime.errors import KitError

log = logging.getLogger(__name__)


class KaggleMachine(Document):
    openvino: str
    trees: dict[str, str]
    pythons: list[str]
    platform: str
    cores: int
    instruction_set: str
    gflops: float

    def packages(self, with_trees: bool) -> dict[str, str]:
        """What the notebook installs, with the versions."""
        return {"openvino": self.openvino} | (self.trees if with_trees else {})


@cache
def kaggle_machine() -> KaggleMachine:
    return read_toml(KaggleMachine, SHIPPED / "submission" / "kaggle.toml")


def start_capped_python(arguments: Sequence[str], variables: dict[str, str], **options: Any) -> psutil.Popen:
    """oneDNN reads its instruction set once, when it loads, so the cap takes a new process."""
    machine = kaggle_machine()
    caps = {"ONEDNN_MAX_CPU_ISA": machine.instruction_set, CORES_VARIABLE: str(machine.cores), "PYTHONUTF8": "1"}
    process = psutil.Popen(
        [sys.executable, "-P", *arguments], env=os.environ | caps | variables, stdin=DEVNULL, **options
    )
    if hasattr(process, "cpu_affinity"):  # macOS has none, and only the number of threads is capped there
        with suppress(psutil.NoSuchProcess):
            process.cpu_affinity(process.cpu_affinity()[: machine.cores])
    return process


def ask_capped_python(module: str, request: dict[str, Any]) -> bytes:
    """Run a module on a JSON file of the request, and return what it prints."""
    with tempfile.TemporaryDirectory() as scratch:
        write_text(path := Path(scratch, "request.json"), json.dumps(request, default=str))
        with start_capped_python(["-m", module, str(path)], {}, stdout=PIPE, stderr=PIPE) as process:
            output, errors = process.communicate()
    if process.returncode:  # and otherwise it stays quiet, also under Ctrl-C
        log.warning("%s", errors.decode(errors="replace"))
        raise KitError(f"Trying the models failed with exit code {process.returncode}; its error is above.")
    return output
