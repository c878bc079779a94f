"""Sound without birds: folders of noise, and what is steady in soundscapes. Axes: m mel bands, f frames."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.fft

from kit.data.folder import DataFolder
from kit.data.progress import track_in_threads
from kit.data.recording import Recording
from kit.data.screening import screen
from kit.runtime.agreement import evenly_spaced
from kit.runtime.audio import RATE_HZ, Floats, UnreadableAudio, list_audio, read_audio
from kit.runtime.errors import InputError
from kit.runtime.mel import MelSpec, power_mel

log = logging.getLogger(__name__)

BACKGROUND_FILES = 128
FILTERED_SAMPLES = 240 * RATE_HZ
KEPT_SAMPLES = 60 * RATE_HZ  # of each background, to bound the memory
QUIETEST_SHARE = 0.1


def read_noises(folders: Sequence[Path], by_header: bool = False) -> list[Recording]:
    """The audio anywhere below the folders, as recordings of no species."""
    noises: list[Recording] = []
    for folder in folders:
        found, paths = len(noises), list_audio(folder, nested=True)
        for path, samples in zip(paths, screen(paths, folder, by_header), strict=True):
            if isinstance(samples, UnreadableAudio):
                log.warning("Skipping %s", samples)
            else:
                noises.append(Recording(path.relative_to(folder).as_posix(), path, "", (), "", samples))
        if len(noises) == found:
            raise InputError(f"{folder}: no such folder, or it holds no readable audio. Correct noise.folders.")
    return noises


def fourier_filter(power_mf: Floats, keep: float) -> Floats:
    """Keep each band's mean and the `keep` share of the Fourier coefficients along time. Calls spread over many.

    They are ranked on the decibel image, where a loud call does not outweigh the rest.
    """
    magnitude_mk = np.abs(scipy.fft.rfft(np.log10(power_mf + 1e-8 * power_mf.max() + 1e-30)))[:, 1:]
    kept_mk = np.zeros(magnitude_mk.shape, bool)
    kept_mk.flat[np.argsort(-magnitude_mk, axis=None)[: round(keep * magnitude_mk.size)]] = True
    spectrum_mk = scipy.fft.rfft(power_mf)
    spectrum_mk[:, 1:] *= kept_mk
    # A few coefficients can swing below zero, which is no power.
    quiet_m1 = np.quantile(power_mf, QUIETEST_SHARE, axis=1, keepdims=True).astype(np.float32)
    return np.maximum(scipy.fft.irfft(spectrum_mk, power_mf.shape[1]), quiet_m1)


def background_sources(data: DataFolder, for_validation: bool = False) -> list[Path]:
    """An even sample of the soundscapes that are neither in the test set nor labelled.

    Validation gets others than training does, if there are any.
    """
    trained = evenly_spaced(paths := data.unlabelled_soundscapes, BACKGROUND_FILES)
    return evenly_spaced(sorted(set(paths) - set(trained)) or trained, BACKGROUND_FILES) if for_validation else trained


def read_soundscape(path: Path, spec: MelSpec) -> Floats:
    return power_mel(read_audio(path, 0, FILTERED_SAMPLES), spec)


def extract_backgrounds(paths: Sequence[Path], spec: MelSpec, keep: float) -> list[Floats]:
    """The (m, f) power of each readable file's background."""

    def extract(path: Path) -> Floats | None:
        try:
            power_mf = read_soundscape(path, spec)
        except UnreadableAudio as error:
            log.warning("Skipping %s", error)
            return None
        return fourier_filter(power_mf, keep)[:, : spec.frames(KEPT_SAMPLES)].copy() if power_mf.any() else None

    extracted = track_in_threads(extract, paths, "Extracting backgrounds")
    return [background_mf for background_mf in extracted if background_mf is not None]
