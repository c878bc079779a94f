"""Soundscapes mixed from recordings and from the background of the competition's own. Axes: t samples."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kit.data.backgrounds import fourier_filter
from kit.data.recording import Recording
from kit.data.sounds import write_audio
from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES, Floats, UnreadableAudio, read_audio

SCENE_WINDOWS = 12
VOICES = (1, 2, 0, 1)  # in each window in turn
SEARCHED_WINDOWS = 6
LEVEL_DB = (-15, 0)  # of a recording's loudest window, against the background
N_FFT = 1024
STEADY_SHARE = 0.0005
LOUDEST_BACKGROUND = 3  # times its steady power; what is louder is taken for a call


@dataclass(frozen=True)
class Scene:
    name: str
    background: Path
    windows: list[list[Recording]]  # those heard in each

    def write(self, folder: Path) -> Path:
        """The same scene always gives the same audio."""
        rng = np.random.default_rng(list(self.name.encode()))
        windows_wt = np.resize(without_calls(self.background), (len(self.windows), WINDOW_SAMPLES))
        windows_wt /= max(windows_wt.std(), np.float32(1e-9))
        for window_t, recordings in zip(windows_wt, self.windows, strict=True):
            for recording in recordings:
                with suppress(UnreadableAudio):
                    call_t = loudest_window(recording.path)
                    start = rng.integers(WINDOW_SAMPLES - call_t.size + 1)
                    gain = 10 ** (rng.uniform(*LEVEL_DB) / 20) / max(float(call_t.std()), 1e-9)
                    window_t[start : start + call_t.size] += gain * call_t
        path = folder / f"{self.name}.wav"
        write_audio(path, windows_wt.ravel() / max(50, np.abs(windows_wt).max()))
        return path


def arrange_scenes(groups: Sequence[Sequence[Recording]], backgrounds: Sequence[Path]) -> list[list[Scene]]:
    """Each recording is heard once, and only with others of its group."""
    rng, scenes, count = np.random.default_rng(0), [], 0
    for group in groups:
        waiting, windows = [group[index] for index in rng.permutation(len(group))], list[list[Recording]]()
        while waiting:
            voices = VOICES[len(windows) % len(VOICES)]
            windows.append(waiting[:voices])
            del waiting[:voices]
        parts = [
            windows[SCENE_WINDOWS * part :][:SCENE_WINDOWS] for part in range(math.ceil(len(windows) / SCENE_WINDOWS))
        ]
        scenes.append(
            [Scene(f"mixed{n}", backgrounds[n % len(backgrounds)], part) for n, part in enumerate(parts, count)]
        )
        count += len(parts)
    return scenes


def without_calls(path: Path) -> Floats:
    from scipy.signal import istft, stft  # slow to import, and most plans mix no scenes

    spectrum_mf = stft(read_audio(path, 0, SCENE_WINDOWS * WINDOW_SAMPLES), nperseg=N_FFT)[2]
    power_mf = np.abs(spectrum_mf) ** 2 + 1e-30
    ceiling_mf = LOUDEST_BACKGROUND * np.minimum(
        fourier_filter(power_mf, STEADY_SHARE), 2 * np.median(power_mf, axis=1, keepdims=True)
    )
    return istft(spectrum_mf * np.sqrt(np.minimum(1, ceiling_mf / power_mf)))[1].astype(np.float32)


def loudest_window(path: Path) -> Floats:
    """Among the first few. The label is the whole recording's, and the bird is most likely where it is loud."""
    wave_t = read_audio(path, 0, SEARCHED_WINDOWS * WINDOW_SAMPLES)
    starts = range(0, max(1, wave_t.size - WINDOW_SAMPLES + 1), RATE_HZ)
    # By the changes from sample to sample, so that wind and traffic count little.
    return max(
        (wave_t[start : start + WINDOW_SAMPLES] for start in starts), key=lambda each: np.square(np.diff(each)).sum()
    )
