"""What a model in INT8 loses against its float32 original, judged without labels. Axes: w windows, c classes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kit.runtime.audio import Floats, UnreadableAudio, has_sound
from kit.runtime.mel import MelSpec
from kit.runtime.mounts import other_soundscapes, training_audio
from kit.runtime.network import Network
from kit.runtime.tiles import read_tiles

MAX_AUC_LOSS = 0.003
LOSS_PER_CORRELATION = 0.3  # Gaussian noise that lowers the rank correlation by x costs an AUC up to about x / 4
TOP_SHARE = 0.02
FEWEST_TOP_WINDOWS = 3
SAMPLE_FILES = 48
ENOUGH_SOUNDSCAPES = 8
COMPARED_WINDOWS = 384


def split_audio(data: Path, layout: dict[str, Any]) -> tuple[list[Path], list[Path]]:
    """Files to calibrate on, and others to compare on: soundscapes, and training recordings too where those are few."""
    paths = list(filter(has_sound, evenly_spaced(other_soundscapes(data, layout), SAMPLE_FILES)))
    if len(paths) < ENOUGH_SOUNDSCAPES:
        paths += filter(has_sound, evenly_spaced(list(training_audio(data, layout)), SAMPLE_FILES - len(paths)))
    return paths[::2], paths[1::2]


def evenly_spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def sample_tiles(paths: Sequence[Path], spec: MelSpec, windows: int) -> list[Floats]:
    """The first tiles of each readable file, about `windows` in all."""
    files = []
    for path in paths:
        with suppress(UnreadableAudio):
            files.append(read_tiles(path, spec, -(-windows // len(paths))))
    return files


def compare_networks(original: Network, quantized: Network, files_wmf: Sequence[Floats]) -> float:
    def logits(network: Network) -> Floats:
        return np.concatenate([network.logits(network.encode(tiles_wmf)) for tiles_wmf in files_wmf])

    return estimate_auc_loss(logits(original), logits(quantized))


def estimate_auc_loss(original_wc: Floats, quantized_wc: Floats) -> float:
    """From how far each class's two rankings agree, overall and at the top: the larger of two means over the classes.

    Spearman's correlation sees noise, which buries faint calls. It hardly sees the loss of a few loud ones, so the
    original's top windows also stand in for labels.
    """
    if not (np.isfinite(original_wc).all() and np.isfinite(quantized_wc).all()):
        return 1.0
    windows = len(original_wc)
    before, after = (pd.DataFrame(scores_wc).rank() - (windows + 1) / 2 for scores_wc in (original_wc, quantized_wc))
    correlation_c = ((before * after).sum() / np.sqrt((before**2).sum() * (after**2).sum())).fillna(0)
    top = max(FEWEST_TOP_WINDOWS, math.ceil(TOP_SHARE * windows))
    places_lost_c = (before - after)[before.rank(method="first", ascending=False) <= top].mean()
    return float(max(LOSS_PER_CORRELATION * (1 - correlation_c.mean()), places_lost_c.mean() / max(1, windows - top)))
