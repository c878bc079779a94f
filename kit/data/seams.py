"""Whether soundscapes are continuous, or clips that were joined at the windows' edges."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kit.runtime.agreement import evenly_spaced, sample_tiles
from kit.runtime.audio import Floats
from kit.runtime.mel import MelSpec

MEL = MelSpec(n_mels=32, n_fft=1024, hop=1000)
FILES = 32
WINDOWS = 384
BESIDE_FRAMES = 24  # 0.75 s
QUIET = 0.25  # the quantile of a band's power that stands for the background
LEAST_SHARE = 0.6  # of edges with the larger jump; continuous audio gives one half


def are_joined_clips(paths: Sequence[Path]) -> bool:
    """Whether the background changes more across a window's edge than across its middle, beyond chance."""

    def jump_w(before_wmf: Floats, after_wmf: Floats) -> NDArray[np.floating]:
        before_wm = np.log(np.quantile(before_wmf[..., -BESIDE_FRAMES:], QUIET, axis=2) + 1e-20)
        after_wm = np.log(np.quantile(after_wmf[..., :BESIDE_FRAMES], QUIET, axis=2) + 1e-20)
        return np.abs(before_wm - after_wm).mean(axis=1)

    is_larger: list[bool] = []
    for tiles_wmf in sample_tiles(evenly_spaced(paths, FILES), MEL, WINDOWS):
        first_wmf, second_wmf = np.split(tiles_wmf, 2, axis=2)
        is_larger += (jump_w(second_wmf[:-1], first_wmf[1:]) > jump_w(first_wmf[:-1], second_wmf[:-1])).tolist()
    return bool(is_larger and np.mean(is_larger) > max(LEAST_SHARE, 0.5 + 1.25 / math.sqrt(len(is_larger))))
