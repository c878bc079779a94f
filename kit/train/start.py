"""Starting from weights that were trained before: another run's, or a file of the user's."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor

from kit.data.metadata import archive_id
from kit.data.recording import Recording
from kit.runtime.errors import InputError, describe_error
from kit.runtime.files import file_sha256
from kit.train.model import TileModel
from kit.train.run import FOLDS_FILE, Run, open_run

log = logging.getLogger(__name__)

BACKBONE = "encoder.backbone.net."
BY_CLASS = ("head.classify.", "head.focus.")
WRAPPERS = ("state_dict", "model_state_dict", "model")
LEAST_FOUND = 0.9  # of the backbone's tensors


@dataclass(frozen=True)
class Start:
    path: Path
    run: Run | None

    @property
    def id(self) -> str:
        return self.run.id if self.run else file_sha256(self.path)

    def heard(self, fold: int, recordings: Sequence[Recording]) -> set[str]:
        """The filenames of those that this fold's first weights were trained on, as far as can be told."""
        if not self.run:
            return set()
        folds = pd.read_csv(self.run.folder / FOLDS_FILE, index_col=0, converters={0: str})["fold"]
        names = set(folds.index[folds != fold % len(self.run.record.weights)])
        ids = set(map(archive_id, names)) - {""}
        return {each.filename for each in recordings if each.filename in names or each.archive_id in ids}

    def load_into(self, model: TileModel, classes: Sequence[str], fold: int) -> None:
        """Whatever has the same name and shape. A run's head is taken class by class."""
        own, known = model.state_dict(), self.run.record.classes if self.run else []
        path = (paths := self.run.weights_paths())[fold % len(paths)] if self.run else self.path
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
                f"{self.path}: has {count} of the backbone's {len(wanted)} tensors. Set model.backbone and "
                "model.drop_stages as they were when it was trained."
            )
        shared = len(set(known) & set(classes))
        log.info("Starting from %s: %d of %d tensors, and %d classes", path, len(found), len(own), shared)


def open_start(path: Path) -> Start:
    if (run := open_run(path) if path.is_dir() else None) and run.record.outside:
        raise InputError(f"{path}: an outside model has no weights to start from. Use it in distill.embeddings.")
    return Start(path, run)


def _read_tensors(path: Path) -> dict[str, Tensor]:
    """A pickle is read for its tensors alone, so it can run no code."""
    try:
        stored: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        tensors = next((stored[key] for key in WRAPPERS if isinstance(stored.get(key), Mapping)), stored)
        return {name: each for name, each in tensors.items() if isinstance(each, Tensor)}
    except Exception as error:
        raise InputError(
            f"{path}: holds no plain weights ({describe_error(error)[:100]}). Save the model's state_dict() there."
        ) from error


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
