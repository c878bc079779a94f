"""Recordings that are copies of each other: by their archive's id, or by their sound. Axes: r recordings."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import connected_components

from kit.data.documents import fingerprint, write_text
from kit.data.progress import track_in_threads
from kit.data.recording import Recording
from kit.data.resources import cache_folder, file_stamp, source_hashes
from kit.runtime.audio import RATE_HZ, Floats, UnreadableAudio, read_audio
from kit.runtime.mel import MelSpec, power_mel

Pair = tuple[int, int]

LENGTH_TOLERANCE = RATE_HZ // 8  # an MP3 encoder pads a recording by less
PRINT_MEL = MelSpec(n_mels=16, n_fft=2048, hop=1024, fmin_hz=500, fmax_hz=7500)
PRINT_FRAMES = 160  # about 5 s
PRINT_STEP = 4
SAME_SOUND = 0.6  # the correlation of two prints; copies reach 0.9, and different recordings 0.3
BLOCK = 512


def sound_print(path: Path) -> Floats:
    """A unit vector of how each band rises and falls in the first seconds. Gain, rate and codec hardly change it."""
    print_mf = np.zeros((PRINT_MEL.n_mels, PRINT_FRAMES // PRINT_STEP), np.float32)
    try:
        power_mf = power_mel(read_audio(path, 0, PRINT_FRAMES * PRINT_MEL.hop), PRINT_MEL)
    except UnreadableAudio:
        return print_mf.ravel()
    levels_mf = np.log(gaussian_filter1d(power_mf, PRINT_STEP / 2)[:, ::PRINT_STEP] + 1e-6 * power_mf.mean() + 1e-30)
    # Against the band below, so that a fade or a bang, which all bands share, says nothing.
    changes_mf = np.diff(np.diff(levels_mf), axis=0)[:, : print_mf.shape[1]]
    if changes_mf.size:
        print_mf[1:, : changes_mf.shape[1]] = np.tanh(changes_mf / (2 * np.median(np.abs(changes_mf)) + 1e-3))
    return print_mf.ravel() / max(np.linalg.norm(print_mf), np.float32(1))


def same_sound_pairs(recordings: Sequence[Recording]) -> list[Pair]:
    """Only recordings of nearly the same length are compared."""
    lengths = np.array([recording.samples for recording in recordings])
    order = lengths.argsort(kind="stable")
    close = np.diff(lengths[order]) <= LENGTH_TOLERANCE
    order = order[np.append(close, False) | np.insert(close, 0, False)]
    paths, lengths = [recordings[index].path for index in order], lengths[order]
    prints_rd = np.array(track_in_threads(sound_print, paths, "Looking for duplicates"))
    pairs = []
    for first in range(0, len(order), BLOCK):
        ends = lengths.searchsorted(lengths[first : first + BLOCK] + LENGTH_TOLERANCE, "right")
        alike = prints_rd[first : first + BLOCK] @ prints_rd[first : ends[-1]].T > SAME_SOUND
        alike &= np.arange(first, ends[-1]) < ends[:, None]
        # Each is paired with its next copy only, so that thousands of copies do not make millions of pairs.
        later = np.triu(alike, 1)
        pairs += [(int(order[first + i]), int(order[first + row.argmax()])) for i, row in enumerate(later) if row.any()]
    return pairs


def find_duplicates(recordings: Sequence[Recording]) -> NDArray[np.int64]:
    """For each recording, the index of the first of its copies, which is its own if it has none."""
    if not recordings:
        return np.empty(0, np.int64)
    key = fingerprint([file_stamp(recording.path) for recording in recordings], source_hashes("data/duplicates.py"))
    if not (cached := cache_folder() / "duplicates" / f"{key}.json").is_file():
        write_text(cached, json.dumps(same_sound_pairs(recordings)))
    ids = [recording.archive_id or index for index, recording in enumerate(recordings)]
    return first_of_linked(len(recordings), [*json.loads(cached.read_bytes()), *equal_pairs(ids)])


def equal_pairs(keys: Sequence[object]) -> list[Pair]:
    """Each index with the first that has the same key."""
    first: dict[object, int] = {}
    return [(first.setdefault(key, index), index) for index, key in enumerate(keys)]


def first_of_linked(count: int, pairs: Sequence[Pair]) -> NDArray[np.int64]:
    """For each of `count` items, the first one that a chain of `pairs` links it to."""
    links = scipy.sparse.coo_array((np.ones(len(pairs)), tuple(np.transpose(pairs))), (count, count))
    groups = connected_components(links, directed=False)[1]
    return pd.Series(range(count)).groupby(groups).transform("min").to_numpy()
