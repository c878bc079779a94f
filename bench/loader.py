"""How many training samples one core makes each second, against a plain loader that decodes whole files with librosa.

    python -m bench.loader --data DATA [--recipes NAME...]

Both sides hear the same recordings, with nothing cached in memory, and without backgrounds.
"""

import argparse
import os
from functools import partial
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import psutil
import torch

from bench.timing import seconds, take_turns
from kit.data.competition import load_competition
from kit.data.crops import CropReader
from kit.data.folder import DataFolder
from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES
from kit.train.augment import Augmenter
from kit.train.material import gather_material
from kit.train.recipe import Recipe, load_recipe
from kit.train.samples import Samples

BATCHES = 12
BATCH_SIZE = 16
ROUNDS = 3


def plain_loader(samples: list[list[Path]], recipe: Recipe) -> None:
    """Decode, crop, add the waveforms up, and take one spectrogram."""
    rng, mel, length = np.random.default_rng(0), recipe.mel, recipe.tiles * WINDOW_SAMPLES
    for paths in samples:
        mix_t = np.zeros(length, np.float32)
        for path in paths:
            wave_t, _ = librosa.load(path, sr=RATE_HZ)
            mix_t += np.resize(wave_t[rng.integers(max(1, wave_t.size - length)) :][:length], length)
        settings: dict[str, Any] = {"n_mels": mel.n_mels, "fmin": mel.fmin_hz, "fmax": mel.fmax_hz}
        librosa.feature.melspectrogram(y=mix_t, sr=RATE_HZ, n_fft=mel.n_fft, hop_length=mel.hop, **settings)


def kit_loader(samples: Samples, augmenter: Augmenter | None) -> None:
    for first in range(0, BATCHES * BATCH_SIZE, BATCH_SIZE):
        batch = samples.collate([samples[first + index] for index in range(BATCH_SIZE)])
        if augmenter:
            augmenter(batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--recipes", nargs="+", default=["quick", "standard", "paper-2024"])
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:1])
    torch.set_num_threads(1)

    data, count = DataFolder(args.data, load_competition()), BATCHES * BATCH_SIZE
    for name in args.recipes:
        recordings = gather_material(recipe := load_recipe(name), data).training_part(0)
        samples = Samples(recordings, data.classes, CropReader(), recipe)
        heard = [[layer.recording for layer in samples[index]] for index in range(count)]  # this stores the sums too
        work = {
            "plain": partial(plain_loader, [[recording.path for recording in each] for each in heard], recipe),
            "kit": partial(kit_loader, samples, None),
            "kit with the device's part": partial(kit_loader, samples, Augmenter(recipe, [], torch.device("cpu"))),
        }
        times = take_turns({side: partial(seconds, job) for side, job in work.items()}, ROUNDS)
        mean_s = np.mean([recording.samples for each in heard for recording in each]) / RATE_HZ
        rates = ", ".join(f"{side} {count / s:.0f} ({times['plain'] / s:.1f}x)" for side, s in times.items())
        print(f"{name}, on recordings of {mean_s:.0f} s: {rates}")


if __name__ == "__main__":
    main()
