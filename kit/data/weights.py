"""How much each recording counts in training, and the species grouped by how many they have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kit.data.recording import Recording

GROUP_EDGES = (0, 20, 50, 100, 200)  # those of the 2024 paper


def balanced_shares(recordings: Sequence[Recording], class_balance: float) -> NDArray[np.float64]:
    """Each recording's own weight, over its species' number of recordings to the power `class_balance`."""
    counts = Counter(recording.primary for recording in recordings)
    weight_r = np.array([recording.weight * counts[recording.primary] ** -class_balance for recording in recordings])
    return weight_r / weight_r.sum()


def group_by_recordings(counts: Mapping[str, int]) -> dict[str, list[str]]:
    """The species in each range of counts. Those with none are in no group."""
    ranges = [(f"{low + 1}-{high}", low, high) for low, high in pairwise(GROUP_EDGES)]
    return {
        name: [species for species, count in counts.items() if low < count <= high]
        for name, low, high in [*ranges, (f"{GROUP_EDGES[-1] + 1}+", GROUP_EDGES[-1], np.inf)]
    }
