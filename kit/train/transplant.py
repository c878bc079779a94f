"""Putting earlier weights into a fresh model."""

import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from kit.runtime.errors import InputError
from kit.train.model import TileModel
from kit.train.start import Start

log = logging.getLogger(__name__)

BACKBONE = "encoder.backbone.net."
BY_CLASS = ("head.classify.", "head.focus.")
# What training scripts keep beside their weights: scores and arguments.
HARMLESS: list[Any] = [
    Namespace,
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
    np.float64().__reduce__()[0],
]
LEAST_FOUND = 0.9  # of the backbone's tensors


def transplant(start: Start, model: TileModel, classes: Sequence[str], fold: int) -> None:
    """Whatever has the same name and shape. A run's head is taken class by class."""
    own, known = model.state_dict(), start.run.record.classes if start.run else []
    path = (paths := start.run.weights_paths())[fold % len(paths)] if start.run else start.path
    given, found = _in_own_names(_read_tensors(path), own), []
    for name in own.keys() & given.keys():
        if name.startswith(BY_CLASS):
            if own[name].shape[1:] == given[name].shape[1:]:
                rows = [row for row, each in enumerate(classes) if each in known]
                own[name][rows] = given[name][[known.index(classes[row]) for row in rows]]
        elif (tensor := _fitted(given[name], own[name])) is not None:
            found.append(name)
            own[name].copy_(tensor)
    wanted = [name for name in own if name.startswith(BACKBONE) and own[name].is_floating_point()]
    if (count := len(set(found) & set(wanted))) < LEAST_FOUND * len(wanted):
        raise InputError(
            f"{start.path}: has {count} of the backbone's {len(wanted)} tensors. Set model.backbone and "
            "model.drop_stages as they were when it was trained."
        )
    shared = len(set(known) & set(classes))
    log.info("Starting from %s: %d of %d tensors, and %d classes", path, len(found), len(own), shared)


def _read_tensors(path: Path) -> dict[str, Tensor]:
    """The file's own, or those of the entry that has the most. A pickle is read so that it can run no code."""
    try:
        with torch.serialization.safe_globals(HARMLESS):
            stored = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        tables = [each for each in (stored, *stored.values()) if isinstance(each, Mapping)]
    except Exception as error:
        raise InputError(
            f"{path}: holds no plain weights, or other objects too. Save the model's state_dict() alone there."
        ) from error
    return max(({k: v for k, v in table.items() if isinstance(v, Tensor)} for table in tables), key=len)


def _in_own_names(given: dict[str, Tensor], own: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Other code keeps timm's model under a name of its own, such as `module.backbone.`, or under none."""
    if any(name.startswith(BACKBONE) for name in given):
        return given
    tails = [name.removeprefix(BACKBONE) for name in own if name.startswith(BACKBONE)]
    votes = Counter(name.removesuffix(tail) for name in given for tail in tails if f".{name}".endswith(f".{tail}"))
    prefix = max(votes, key=votes.__getitem__, default="")
    return {BACKBONE + name.removeprefix(prefix): each for name, each in given.items() if name.startswith(prefix)}


def _fitted(given: Tensor, own: Tensor) -> Tensor | None:
    """A first convolution for another number of channels gives their sum to the spectrogram's."""
    if given.shape == own.shape:
        return given
    is_first = given.ndim == own.ndim == 4 and 1 < max(given.shape[1], own.shape[1]) <= 3
    if is_first and given.sum(1).shape == own.sum(1).shape:
        return torch.cat([given.sum(1, keepdim=True), torch.zeros_like(own[:, 1:])], 1)
    return None
