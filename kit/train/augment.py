"""Random changes to one recording's power spectrogram, before it is mixed with others."""

import numpy as np

from kit.runtime.audio import Floats
from kit.train.recipe import AugmentSettings


def distort(power_mf: Floats, frames: int, settings: AugmentSettings, rng: np.random.Generator) -> Floats:
    """Stretch to `frames` frames, shift in pitch, and bring to a random level near 1."""
    bands, length = power_mf.shape
    shift = rng.integers(-settings.shift_mels, settings.shift_mels + 1)
    power_mf = power_mf.take(np.arange(bands) + shift, axis=0, mode="clip")
    power_mf = power_mf.take(np.arange(frames) * length // frames, axis=1)
    # The mean in decibels over the bands, so that rumble in a few of them does not set the level.
    level_db = 10 * np.log10(power_mf.mean(axis=1) + 1e-20).mean()
    gain_db = rng.uniform(-settings.gain_db, settings.gain_db) - level_db
    return power_mf * np.float32(10 ** (gain_db / 10))
