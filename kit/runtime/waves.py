"""Windows as audio, for a model that has a front end of its own. Axes: w windows, k parts, t samples."""

import math
from dataclasses import dataclass

import numpy as np
import soxr

from kit.runtime.audio import RATE_HZ, WINDOW_S, WINDOW_SAMPLES, Floats, padded_slice
from kit.runtime.mel import MAX_MARGIN_S

LONGEST_PART_S = WINDOW_S + 2 * MAX_MARGIN_S
SETTLING_SAMPLES = RATE_HZ // 10  # on each side, for the resampler's filter


@dataclass(frozen=True)
class WaveSpec:
    rate_hz: int
    window_s: float

    @property
    def samples(self) -> int:
        return round(self.rate_hz * self.window_s)

    @property
    def starts_s(self) -> list[float]:
        """Of its parts, from the window's start. Short ones cover the window evenly, and a long one is centred."""
        parts, spare_s = math.ceil(WINDOW_S / self.window_s), WINDOW_S - self.window_s
        return np.linspace(0, spare_s, parts).tolist() if parts > 1 else [spare_s / 2]

    def cut(self, wave_t: Floats, start: int, windows: int) -> Floats:
        """(w, k, t) for the windows from the sample `start` on, with silence outside the wave."""
        lead = SETTLING_SAMPLES - round(min(self.starts_s) * RATE_HZ)
        heard_t = padded_slice(wave_t, start - lead, windows * WINDOW_SAMPLES + 2 * lead)
        if self.rate_hz != RATE_HZ:
            heard_t = soxr.resample(heard_t, RATE_HZ, self.rate_hz)
        starts_wk = lead / RATE_HZ + WINDOW_S * np.arange(windows)[:, None] + self.starts_s
        parts = np.lib.stride_tricks.sliding_window_view(heard_t, self.samples)
        return parts[(starts_wk * self.rate_hz).round().astype(int)]
