"""What a student imitates: an ensemble's logits, and an outside model's embeddings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kit.data.folder import DataFolder
from kit.data.recording import Recording
from kit.data.soft_labels import Halves, SoftLabels
from kit.data.window_cache import cached_windows
from kit.runtime.ensemble import Member
from kit.runtime.errors import InputError
from kit.runtime.outside import OutsideNetwork
from kit.train.run import Run, open_run


@dataclass(frozen=True)
class Teachers:
    """Both have a row for each window of a file, and go by its path."""

    logits: Mapping[Path, Halves] = field(default_factory=dict)
    embeddings: Mapping[Path, Path] = field(default_factory=dict)  # on disk, since they can take gigabytes

    @property
    def embedding_size(self) -> int:
        return np.load(next(iter(self.embeddings.values()))).shape[1] if self.embeddings else 0


def open_embedder(folder: Path) -> Run:
    if not ((run := open_run(folder)).record.outside and run.record.outside.has_embeddings):
        raise InputError(f"{folder}: gives no embeddings. Import an outside model whose card has `embeddings`.")
    return run


def teacher_logits(labels: SoftLabels, files: Sequence[Recording], data: DataFolder) -> dict[Path, Halves]:
    return {file.path: labels.logits[name] for file in files if (name := data.name_of(file.path)) in labels.logits}


def teacher_embeddings(run: Run, files: Sequence[Recording]) -> dict[Path, Path]:
    def members() -> list[Member]:
        run.weights_paths()
        network = OutsideNetwork(run.folder, run.record.classes)
        return [Member(network.wave, network.embeddings, np.asarray)]

    paths, key = [file.path for file in files], ("embeddings", run.id)
    if stored := cached_windows(key, paths, members, lambda file: file.scores[0], "Caching embeddings"):
        return stored
    raise InputError(f"{run.folder}: gave no embedding of any recording. Check the model's card.")
