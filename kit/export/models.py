"""A run's exported models. Each is converted and checked once, then kept in the cache."""

import logging
from functools import partial
from importlib.metadata import version
from pathlib import Path

from kit.data.documents import fingerprint
from kit.data.folder import DataFolder
from kit.data.resources import PACKAGE
from kit.data.staging import cached_folder
from kit.runtime.errors import InputError
from kit.runtime.files import file_sha256
from kit.train.run import Run

log = logging.getLogger(__name__)

GRAPH_SOURCES = ("train/backbone.py", "train/model.py", "export/convert.py")
CHECKED_FILES = 3


def model_keys(run: Run) -> dict[str, str]:
    """For each weights file, a name that changes with anything that could change its export."""
    code = [file_sha256(PACKAGE / name) for name in GRAPH_SOURCES], version("openvino"), version("timm")
    shape = run.record.recipe.model_dump(mode="json", include={"model", "mel"}), run.record.classes
    return {name: fingerprint(sha256, shape, code) for name, sha256 in run.record.weights.items()}


def export_run(run: Run, data: DataFolder) -> list[Path]:
    """The folders of the run's OpenVINO models, one for each fold."""
    for name, sha256 in run.record.weights.items():
        if not (run.folder / name).is_file() or file_sha256(run.folder / name) != sha256:
            raise InputError(f"{run.folder / name}: missing, or changed since training. Copy the run again.")
    return [cached_folder("models", key, partial(_export, run, name, data)) for name, key in model_keys(run).items()]


def _export(run: Run, weights_name: str, data: DataFolder, folder: Path) -> None:
    # Imported here, so that a cached export costs no import of torch.
    from kit.export.convert import check_tiles, convert, require_agreement
    from kit.train.model import load_model

    weights_path, recipe, classes = run.folder / weights_name, run.record.recipe, run.record.classes
    log.info("Exporting %s to OpenVINO", weights_path)
    tiles = check_tiles(data.other_audio(CHECKED_FILES), recipe.mel)
    convert(load_model(weights_path, recipe, len(classes)), recipe.mel, classes, folder)
    require_agreement(load_model(weights_path, recipe, len(classes)), folder, tiles, weights_path)
