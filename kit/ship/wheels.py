"""The notebook's wheels for Kaggle's Python versions, downloaded once."""

import logging
import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

from kit.data.staging import cached_folder
from kit.plan.machine import kaggle_machine
from kit.runtime.errors import KitError

log = logging.getLogger(__name__)


def kaggle_wheels(with_trees: bool) -> list[Path]:
    machine, wheels = kaggle_machine(), dict[str, Path]()
    for (name, version), python in product(machine.packages(with_trees).items(), machine.pythons):
        key = f"{name}-{version}-{python}-{machine.platform}"
        folder = cached_folder("wheels", key, partial(_download, f"{name}=={version}", python))
        wheels |= {path.name: path for path in folder.glob("*.whl")}
    return list(wheels.values())


def _download(requirement: str, python: str, folder: Path) -> None:
    machine = kaggle_machine()
    log.info("Downloading %s for Kaggle's Python %s", requirement, python)
    command = [sys.executable, "-m", "pip", "download", requirement, "--no-deps", "--no-input"]
    target = ["--only-binary=:all:", "--python-version", python, "--platform", machine.platform, "--dest", str(folder)]
    result = subprocess.run([*command, *target], capture_output=True, text=True, check=False)
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise KitError(
            f"pip could not download {requirement} for Python {python}: {cause}. "
            "Connect to the internet once, or use --no-wheels for a build that only runs here."
        )
