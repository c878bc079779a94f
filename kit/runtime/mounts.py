"""Finding and checking the notebook's inputs, and installing OpenVINO from them."""

import importlib.metadata
import json
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from kit.runtime.audio import has_sound, list_audio
from kit.runtime.errors import KitError, WrongDataset
from kit.runtime.files import file_sha256

INPUT_VARIABLE = "BIRDCLEF_INPUT"
MANIFEST_FILE = "manifest.json"
MODELS_FOLDER = "models"


def find_competition(input_root: Path, slug: str) -> Path:
    for folder in (input_root / "competitions" / slug, input_root / slug):
        if folder.is_dir():
            return folder
    raise KitError(f"{input_root}: the competition {slug} is not there. Attach it to the notebook.")


def other_soundscapes(data: Path, layout: dict[str, Any]) -> list[Path]:
    """Those of the first folder outside the test set that has any."""
    return next(filter(None, (list_audio(data / name) for name in layout["soundscapes"])), [])


def training_audio(data: Path, layout: dict[str, Any]) -> Iterator[Path]:
    return (path for folder in sorted((data / layout["audio"]).glob("*")) for path in list_audio(folder))


def rehearsal_audio(data: Path, layout: dict[str, Any], count: int) -> list[Path]:
    """Up to `count` usable soundscapes from outside the test set, or else training recordings."""
    soundscapes = list(islice(filter(has_sound, other_soundscapes(data, layout)), count))
    return soundscapes or list(islice(filter(has_sound, training_audio(data, layout)), count))


def find_dataset(input_root: Path, manifest_sha256: str) -> Path:
    """The dataset is known by its manifest, so its name is free and an older version never passes for it."""
    for pattern in ("datasets/*/*", "*"):
        for manifest in input_root.glob(f"{pattern}/{MANIFEST_FILE}"):
            if file_sha256(manifest) == manifest_sha256:
                return manifest.parent
    raise WrongDataset(
        f"{input_root}: no dataset has a {MANIFEST_FILE} with the hash {manifest_sha256}. "
        "Attach the dataset that was built with this notebook."
    )


def verify_dataset(dataset: Path) -> None:
    for name, sha256 in json.loads((dataset / MANIFEST_FILE).read_bytes())["files"].items():
        if not (dataset / name).is_file() or file_sha256(dataset / name) != sha256:
            raise WrongDataset(f"{dataset / name}: missing, or its hash is not the manifest's. Build and upload again.")


def provide_openvino(dataset: Path, version: str) -> None:
    """Use the installed OpenVINO if it is `version`; otherwise unpack the dataset's wheel for this Python."""
    if any(found.version == version for found in importlib.metadata.distributions(name="openvino")):
        return
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    wheel = next(dataset.glob(f"openvino-{version}-*{python}-*.whl"), None)
    if wheel is None:
        raise KitError(f"{dataset}: no OpenVINO {version} wheel for {python}. Build again with one for this Python.")
    # The wheel is self-contained, so unpacking installs it, and leaves the image's numpy alone.
    target = tempfile.mkdtemp(prefix="openvino-")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(target)
    sys.path.insert(0, target)
