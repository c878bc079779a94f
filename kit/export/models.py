"""A run's exported models. Each is made once, then kept in the cache."""

import logging
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np

from kit.data.documents import fingerprint
from kit.data.folder import DataFolder
from kit.data.own_code import is_callable_name
from kit.data.resources import source_hashes
from kit.data.staging import cached_folder, copy_files
from kit.export.saving import save_graph
from kit.runtime.agreement import sample_tiles
from kit.runtime.errors import InputError, KitError
from kit.runtime.network import ENCODER_FILE, openvino_core
from kit.runtime.trees import TREES_FILE
from kit.train.run import Run

log = logging.getLogger(__name__)

Precision = Literal["f32", "int8"]

GRAPH_SOURCES = ("train/backbone.py", "train/head.py", "train/model.py", "export/capture.py", "export/convert.py")
INT8_SOURCES = (
    "export/moments.py",
    "export/quantize.py",
    "export/rounding.py",
    "runtime/agreement.py",
    "runtime/mel.py",
    "runtime/tiles.py",
)
CHECKED_FILES = 3
CALIBRATION_WINDOWS = 192
FEWEST_WINDOWS = 16  # to calibrate on, and to compare on


class Int8Refused(KitError):
    """Why a run cannot be used in INT8."""


def model_keys(run: Run, data: DataFolder, precision: Precision) -> list[str]:
    """For each weights file, a name that changes with anything that could change its export."""
    if run.record.outside:
        return [fingerprint(run.id, precision)]
    shape = run.recipe.model_dump(mode="json", include={"model", "mel"}), run.record.classes
    keys = [fingerprint(sha256, shape, _graph_code()) for sha256 in run.record.weights.values()]
    if precision == "f32":
        return keys
    return [fingerprint(key, data.int8_audio_hashes, int8_method()) for key in keys]


def shape_key(run: Run) -> str:
    """The same for runs whose exports differ only in their weights."""
    if run.record.outside or is_callable_name(run.recipe.model.backbone):  # one name may stand for any model
        return run.id
    unseen = {"model": {"pretrained", "dropout", "drop_path"}}
    shape = run.recipe.model_dump(mode="json", include={"model", "mel"}, exclude=unseen)
    return fingerprint(shape, len(run.record.classes), _graph_code())


def _graph_code() -> object:
    return source_hashes(*GRAPH_SOURCES), version("openvino"), version("timm"), version("torch")


def int8_method() -> str:
    return fingerprint(source_hashes(*INT8_SOURCES), CALIBRATION_WINDOWS, version("nncf"))


def export_run(run: Run, data: DataFolder, precision: Precision) -> list[Path]:
    """The folders of the run's OpenVINO models, one for each fold."""
    if run.record.outside and precision == "int8":
        raise Int8Refused("an outside model has its front end in its graph, and that needs float32")
    keys = zip(run.weights_paths(), model_keys(run, data, "f32"), strict=True)
    folders = [cached_folder("models", key, partial(_export, run, path, data)) for path, key in keys]
    if precision == "f32":
        return folders
    pairs = zip(folders, model_keys(run, data, "int8"), strict=True)
    return [cached_folder("models", key, partial(_export_int8, run, original, data)) for original, key in pairs]


def _export(run: Run, weights_path: Path, data: DataFolder, folder: Path) -> None:
    if run.record.outside:  # it was converted when it was imported
        copy_files([weights_path, *(run.folder / name for name in run.record.outside.files)], folder)
        return
    # Imported here, so that a cached export costs no import of torch.
    from kit.export.capture import Unconvertible
    from kit.export.convert import check_tiles, convert, require_agreement
    from kit.train.model import load_model

    recipe, classes = run.recipe, run.record.classes
    log.info("Exporting %s to OpenVINO", weights_path)
    tiles = check_tiles(data.other_audio(CHECKED_FILES), recipe.mel)
    model = load_model(weights_path, recipe, len(classes))
    try:
        convert(model, recipe.mel, classes, folder)
    except Unconvertible as error:
        raise InputError(f"{weights_path}: {error}. Train with another backbone, or without that operation.") from error
    require_agreement(model, folder, tiles, weights_path)


def _export_int8(run: Run, original: Path, data: DataFolder, folder: Path) -> None:
    from kit.export.quantize import quantize

    calibration, others = (sample_tiles(paths, run.recipe.mel, CALIBRATION_WINDOWS) for paths in data.int8_audio)
    if min(sum(map(len, files)) for files in (calibration, others)) < FEWEST_WINDOWS:
        raise Int8Refused(f"{data.root} has too little usable audio outside its test set to calibrate and check it on")
    log.info("Calibrating %s for INT8", run.folder)
    try:
        encoder = quantize(openvino_core().read_model(original / ENCODER_FILE), np.concatenate(calibration))
    except Exception as error:  # timm has more kinds of layer than NNCF knows, and it raises many kinds of error
        raise Int8Refused(f"it cannot be quantised ({type(error).__name__}: {error})") from error
    copy_files(original.iterdir(), folder)
    save_graph(encoder, folder / ENCODER_FILE)


def export_trees(run: Run) -> Path:
    """A folder with the run's trees, named after them."""
    path = run.verified(TREES_FILE, run.record.trees)
    return cached_folder("models", str(run.trees_key), partial(copy_files, [path]))
