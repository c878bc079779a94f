"""Finding and checking the notebook's inputs, and installing packages from them."""

import importlib.metadata
import json
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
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


def mounted_datasets(input_root: Path) -> list[Path]:
    return [path.parent for pattern in ("datasets/*/*", "*") for path in input_root.glob(f"{pattern}/{MANIFEST_FILE}")]


def find_dataset(input_root: Path, manifest_sha256: str) -> Path:
    """The dataset is known by its manifest, so its name is free and an older version never passes for it."""
    for dataset in mounted_datasets(input_root):
        if file_sha256(dataset / MANIFEST_FILE) == manifest_sha256:
            return dataset
    raise WrongDataset(
        f"{input_root}: no dataset has a {MANIFEST_FILE} with the hash {manifest_sha256}. "
        "Attach the dataset that was built with this notebook."
    )


def dataset_parts(dataset: Path) -> dict[str, dict[str, str]]:
    """Each wheel and each model's folder in the manifest, with the hashes of its files."""
    parts = defaultdict[str, dict[str, str]](dict)
    for name, sha256 in json.loads((dataset / MANIFEST_FILE).read_bytes())["files"].items():
        parts[name.rpartition("/")[0] or name][name] = sha256
    return parts


def verify_dataset(dataset: Path, others: Sequence[Path] = ()) -> dict[str, Path]:
    """Where each part lies. One that was uploaded before may be in one of the `others`."""
    places = {}
    for part, hashes in dataset_parts(dataset).items():
        faults = []
        for root in (dataset, *others):
            wrong = [name for name in hashes if not (root / name).is_file() or file_sha256(root / name) != hashes[name]]
            if not wrong:
                places[part] = root / part
                break
            faults.append(root / wrong[0])
        else:
            raise WrongDataset(f"{faults[0]}: missing, or its hash is not the manifest's. Build and upload again.")
    return places


def provide_package(files: Iterable[Path], name: str, version: str) -> None:
    """Use the installed package if it is `version`; otherwise unpack its wheel for this Python among `files`."""
    if any(found.version == version for found in importlib.metadata.distributions(name=name)):
        return
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    wheel = next(
        (path for path in files for tag in (python, "py3") if path.match(f"{name}-{version}-*{tag}-*.whl")), None
    )
    if wheel is None:
        raise KitError(f"The build has no {name} {version} wheel for {python}. Build again with one for this Python.")
    # The wheel is self-contained, so unpacking installs it, and leaves the image's numpy alone.
    target = tempfile.mkdtemp(prefix=f"{name}-")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(target)
    sys.path.insert(0, target)
