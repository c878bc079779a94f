"""Whether a model in INT8 ranks windows as its float32 original does. It needs no labels.

Axes: w windows, c classes.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kit.runtime.audio import Floats, UnreadableAudio
from kit.runtime.mel import MelSpec
from kit.runtime.mounts import other_soundscapes, training_audio
from kit.runtime.network import Network
from kit.runtime.tiles import read_tiles

# Noise that lowers the rank correlation by x costs an AUC about x / 4 at most, so this keeps within 0.003.
MIN_AGREEMENT = 0.99
SAMPLE_FILES = 48
ENOUGH_SOUNDSCAPES = 8
COMPARED_WINDOWS = 384


def split_audio(data: Path, layout: dict[str, Any]) -> tuple[list[Path], list[Path]]:
    """Files to calibrate on, and others to compare on: soundscapes, and training recordings too where those are few."""
    paths = evenly_spaced(other_soundscapes(data, layout), SAMPLE_FILES)
    if len(paths) < ENOUGH_SOUNDSCAPES:
        paths += evenly_spaced(list(training_audio(data, layout)), SAMPLE_FILES - len(paths))
    return paths[::2], paths[1::2]


def evenly_spaced(paths: Sequence[Path], count: int) -> list[Path]:
    count = min(count, len(paths))
    return [paths[index * len(paths) // count] for index in range(count)]


def sample_tiles(paths: Sequence[Path], spec: MelSpec, windows: int) -> list[Floats]:
    """The first tiles of each readable file, about `windows` in all."""
    files = []
    for path in paths:
        with suppress(UnreadableAudio):
            files.append(read_tiles(path, spec, -(-windows // len(paths))))
    return files


def file_logits(network: Network, files_wmf: Sequence[Floats]) -> Floats:
    return np.concatenate([network.logits(network.encode(tiles_wmf)) for tiles_wmf in files_wmf])


def rank_agreement(first_wc: Floats, second_wc: Floats) -> float:
    """Spearman's correlation over the windows, averaged over the classes. One that cannot be ranked counts as 0."""
    if not (np.isfinite(first_wc).all() and np.isfinite(second_wc).all()):
        return 0.0
    first, second = (pd.DataFrame(scores_wc).rank() - (len(scores_wc) + 1) / 2 for scores_wc in (first_wc, second_wc))
    return float(((first * second).sum() / np.sqrt((first**2).sum() * (second**2).sum())).fillna(0).mean())
