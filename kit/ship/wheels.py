"""OpenVINO's wheels for Kaggle's Python versions, downloaded once."""

import logging
import subprocess
import sys
from functools import partial
from pathlib import Path

from kit.data.staging import cached_folder
from kit.plan.machine import kaggle_machine
from kit.runtime.errors import KitError

log = logging.getLogger(__name__)


def kaggle_wheels() -> list[Path]:
    machine = kaggle_machine()
    wheels: list[Path] = []
    for python in machine.pythons:
        key = f"openvino-{machine.openvino}-{python}-{machine.platform}"
        wheels += cached_folder("wheels", key, partial(_download, python)).glob("*.whl")
    return wheels


def _download(python: str, folder: Path) -> None:
    machine = kaggle_machine()
    log.info("Downloading OpenVINO %s for Kaggle's Python %s", machine.openvino, python)
    command = [sys.executable, "-m", "pip", "download", f"openvino=={machine.openvino}", "--no-deps", "--no-input"]
    target = ["--only-binary=:all:", "--python-version", python, "--platform", machine.platform, "--dest", str(folder)]
    result = subprocess.run([*command, *target], capture_output=True, text=True, check=False)
    if result.returncode:
        raise KitError(
            f"pip could not download OpenVINO for Python {python}: {result.stderr.strip().rpartition(chr(10))[2]}. "
            "Connect to the internet once, or use --no-wheels for a build that only runs here."
        )
