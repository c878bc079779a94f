"""The power mel spectrogram. Axes: m mel bands, f frames."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.fft
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES, Floats

FRAMES_PER_BATCH = 128  # few enough for the FFT's buffers to stay in the CPU's cache
MAX_MARGIN_S = 7.5


@dataclass(frozen=True)
class MelSpec:
    """A spectrogram's settings. The defaults are those of the 2024 winner."""

    n_mels: int = 128
    n_fft: int = 1024
    hop: int = 500
    fmin_hz: float = 40.0
    fmax_hz: float = 15_000.0
    margin_s: float = 0.0  # heard on each side of a window, as part of its tile

    def __post_init__(self) -> None:
        if not 0 <= self.fmin_hz < self.fmax_hz <= RATE_HZ / 2:
            raise ValueError(f"need 0 <= fmin_hz < fmax_hz <= {RATE_HZ // 2}, got {self.fmin_hz} and {self.fmax_hz}")
        if not (0 < self.hop <= self.n_fft <= WINDOW_SAMPLES and 0 < self.n_mels <= self.n_fft // 2):
            raise ValueError(f"need 0 < hop <= n_fft <= {WINDOW_SAMPLES} and 0 < n_mels <= n_fft / 2")
        if not 0 <= self.margin_s <= MAX_MARGIN_S:
            raise ValueError(f"need 0 <= margin_s <= {MAX_MARGIN_S}, got {self.margin_s}")

    @property
    def window_frames(self) -> int:
        return WINDOW_SAMPLES // self.hop

    @property
    def margin_frames(self) -> int:
        return round(self.margin_s * RATE_HZ / self.hop)

    @property
    def tile_frames(self) -> int:
        return self.window_frames + 2 * self.margin_frames

    def frames(self, samples: int) -> int:
        return max(1, -(-samples // self.hop))


def band_edges_hz(spec: MelSpec) -> NDArray[np.float64]:
    """Evenly spaced points on Slaney's mel scale, which is linear up to 1 kHz (15 mels) and logarithmic above."""
    log_step = np.log(6.4) / 27
    low, high = (hz * 0.015 if hz < 1000 else 15 + np.log(hz / 1000) / log_step for hz in (spec.fmin_hz, spec.fmax_hz))
    mels = np.linspace(low, high, spec.n_mels + 2)
    return np.where(mels < 15, mels / 0.015, 1000 * np.exp((mels - 15) * log_step))


@cache
def filter_bank(spec: MelSpec) -> scipy.sparse.csr_array:
    """Triangles of equal area. Sparse, which also keeps BLAS's threads from competing with OpenVINO's."""
    edges = band_edges_hz(spec)[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    bins_hz = np.fft.rfftfreq(spec.n_fft, 1 / RATE_HZ)
    triangles = np.minimum((bins_hz - low) / (peak - low), (high - bins_hz) / (high - peak)).clip(min=0)
    return scipy.sparse.csr_array((triangles * 2 / (high - low)).astype(np.float32))


def power_mel(wave_t: Floats, spec: MelSpec, centre: int = 0, count: int | None = None) -> Floats:
    """The (m, f) power spectrogram, or `count` frames of it, with frame i centred on sample `centre` + i * hop."""
    count = count or spec.frames(wave_t.size)
    first = centre - spec.n_fft // 2
    end = first + (count - 1) * spec.hop + spec.n_fft
    heard_t = wave_t[max(0, first) : end]
    if heard_t.size < end - first:
        heard_t = np.pad(heard_t, (max(0, -first), max(0, end - wave_t.size)))
    frames = sliding_window_view(heard_t, spec.n_fft)[:: spec.hop]
    hann = np.hanning(spec.n_fft + 1)[:-1].astype(np.float32)
    mel_mf = np.empty((spec.n_mels, count), np.float32)
    for row in range(0, count, FRAMES_PER_BATCH):
        batch = slice(row, row + FRAMES_PER_BATCH)
        spectrum = scipy.fft.rfft(frames[batch] * hann, overwrite_x=True)
        mel_mf[:, batch] = filter_bank(spec) @ np.square(np.abs(spectrum)).T
    return mel_mf
