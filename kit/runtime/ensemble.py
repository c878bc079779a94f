"""Scoring files with several members. Axes: k members, w windows, c classes."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kit.runtime.audio import Floats, UnreadableAudio, count_windows, read_audio
from kit.runtime.mel import MelSpec, cut_tiles, power_mel

CORES_VARIABLE = "BIRDCLEF_CORES"


@dataclass(frozen=True)
class Member:
    mel: MelSpec
    predict: Callable[[Floats], Floats]  # one file's tiles (w, m, f) to probabilities (w, c), from any thread
    weight: float = 1.0


@dataclass(frozen=True)
class FileScores:
    """A file's probabilities; or the error that it gave; or neither, when there was no time left for it."""

    path: Path
    scores_kwc: Floats | None = None
    error: str | None = None


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get(CORES_VARIABLE, cores)))


def read_tiles(path: Path, specs: set[MelSpec], samples: int | None = None) -> dict[MelSpec, Floats]:
    """Decode a file, or its first `samples`, once, and compute each distinct spectrogram once."""
    wave_t = read_audio(path, 0, samples)
    return {spec: cut_tiles(power_mel(wave_t, spec), spec, count_windows(wave_t.size)) for spec in specs}


def score_files(paths: Sequence[Path], members: Sequence[Member], deadline: float = math.inf) -> Iterator[FileScores]:
    """Yield each file's scores, in order. No file is begun after `deadline`, a `time.monotonic()` reading.

    A thread takes one file from audio to scores, so one file decodes while the others are in the networks,
    and no more files are in memory than there are threads.
    """

    def score(path: Path) -> FileScores:
        if time.monotonic() > deadline:
            return FileScores(path)
        try:
            tiles = read_tiles(path, {member.mel for member in members})
        except UnreadableAudio as error:
            return FileScores(path, error=str(error))
        return FileScores(path, np.stack([member.predict(tiles[member.mel]) for member in members]))

    with ThreadPoolExecutor(usable_cores()) as pool:
        yield from pool.map(score, paths)


def blend(scores_kwc: Floats, members: Sequence[Member]) -> Floats:
    """The weighted mean of the members' probabilities."""
    return np.average(scores_kwc, axis=0, weights=[member.weight for member in members]).astype(np.float32)
