"""How often training draws each recording."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kit.data.metadata import Catalogue, Recording
from kit.data.tables import read_numbers
from kit.runtime.errors import InputError


def read_weights(path: Path | None, listed: set[str]) -> dict[str, float]:
    """A `filename,weight` table, whose every filename must be one of `listed`."""
    if path is None:
        return {}
    weights = read_numbers(path, "filename", ["weight"])["weight"]
    if unknown := sorted(set(weights.index) - listed):
        raise InputError(f"{path}: {unknown[0]} is not in the metadata. Write it as its filename column does.")
    if (negative := weights[weights < 0]).size:
        raise InputError(f"{path}: {negative.index[0]} has a negative weight. Use 0 to leave a recording out.")
    return dict(zip(weights.index, weights, strict=True))


def draw_probabilities(recordings: Sequence[Recording], class_balance: float) -> NDArray[np.float64]:
    """Each recording's own weight, over its species' number of recordings to the power `class_balance`."""
    counts = Counter(recording.primary for recording in recordings)
    weight_r = np.array([recording.weight * counts[recording.primary] ** -class_balance for recording in recordings])
    return weight_r / weight_r.sum()


def weighted_recordings(catalogue: Catalogue, weights_path: Path | None) -> list[Recording]:
    """The usable recordings with the user's weights, without those of weight 0."""
    weights = read_weights(weights_path, catalogue.filenames)
    weighted = (replace(recording, weight=weights.get(recording.filename, 1.0)) for recording in catalogue.recordings)
    return [recording for recording in weighted if recording.weight > 0]
