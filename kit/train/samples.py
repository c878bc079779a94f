"""Training samples as the loaders make them: audio, labels and random choices. The device does the arithmetic.

Axes: b samples, n layers, w windows, f frames, c classes, t audio samples.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from kit.data.crops import CropReader
from kit.data.recording import Recording
from kit.data.weights import balanced_shares
from kit.runtime.audio import RATE_HZ, UnreadableAudio
from kit.runtime.errors import InputError
from kit.train.clips import SILENT, Clip, Cutter, cut_windows, shuffle_cells
from kit.train.recipe import Recipe
from kit.train.targets import Labeller, Layer, Targets
from kit.train.teachers import Teachers
from kit.train.windows import Windows

log = logging.getLogger(__name__)


MAX_DRAWS = 50


class Batch(NamedTuple):
    wave_t: Tensor  # every layer's, end to end
    frames_nf: Tensor  # of that wave
    shift_n: Tensor
    gain_db_n: Tensor
    sample_n: Tensor
    targets: Targets[Tensor]


class Samples(Dataset[list[Layer]]):
    """An endless series, in which each sample depends only on the seed, the fold and its index."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        classes: Sequence[str],
        reader: CropReader,
        recipe: Recipe,
        fold: int = 0,
        noises: Sequence[Recording] = (),
        soundscapes: Sequence[Windows] = (),
        teachers: Teachers | None = None,
    ) -> None:
        self.recordings, self.noises, self.recipe, self.fold = recordings, noises, recipe, fold
        self.entropy = recipe.train.seed, fold
        self.classes, self.soundscapes, self.reader = classes, soundscapes, reader
        self.labels = Labeller(recipe, classes, teachers or Teachers())
        shares = balanced_shares(recordings, recipe.data.class_balance)
        self.cumulative = (np.ones_like(shares) if recipe.data.weigh == "loss" else shares).cumsum()
        self.loss_weights = shares * len(shares)
        self.cutter = Cutter(reader, recipe.mel, recipe.data.length, recipe.data.pad, recipe.length_frames)
        self.noise_cutter = Cutter(reader, recipe.mel, "crop", "loop", recipe.sample_frames)
        self.reported: set[Path] = set()

    def seed_for(self, step: int) -> int:
        return int(np.random.SeedSequence([*self.entropy, step]).generate_state(1)[0])

    def __getitem__(self, index: int) -> list[Layer]:
        rng, noise = np.random.default_rng([*self.entropy, index]), self.recipe.noise
        if windows := self.choose_soundscapes(rng):  # a window takes the place of the first further recording
            layers = [self.readable(lambda: self.soundscape_layer(windows, rng))]
            chances = [] if rng.random() < windows.alone else [1, *self.recipe.augment.mix[1:]]
        else:
            layers, chances = self.row(rng), self.recipe.augment.mix
        for chance in chances:
            if rng.random() < chance:
                layers += self.row(rng)
        if self.noises and rng.random() < noise.chance:
            layers.append(self.readable(lambda: self.noise_layer(rng)))
        return layers

    def choose_soundscapes(self, rng: np.random.Generator) -> Windows | None:
        luck = rng.random() if self.soundscapes else 0
        for windows in self.soundscapes:
            if (luck := luck - windows.chance) < 0:
                return windows
        return None

    def soundscape_layer(self, windows: Windows, rng: np.random.Generator) -> Layer:
        (number, window), tiles = windows.draw(rng), self.recipe.tiles
        file, targets_wc = windows.files[number], windows.targets[number]
        first = max(0, min(window - tiles // 2, len(targets_wc) - tiles))
        clip = cut_windows(self.reader, file, first, tiles, self.recipe.mel, self.draw_speed(rng), rng)
        own_wc = np.pad(
            targets_wc[first:][:tiles], ((0, max(0, tiles - len(targets_wc))), (0, 0)), constant_values=np.nan
        )
        return Layer(file, clip, *self.draw_shift_and_gain(rng), weight=1, targets_wc=own_wc)

    def noise_layer(self, rng: np.random.Generator) -> Layer:
        noise = self.noises[int(rng.integers(len(self.noises)))]
        clip = self.noise_cutter.cut(noise, self.recipe.sample_frames, 1, rng)
        return Layer(noise, clip, 0, rng.uniform(*self.recipe.noise.level_db))

    def draw_speed(self, rng: np.random.Generator) -> float:
        return rng.uniform(1 - self.recipe.augment.stretch, 1 + self.recipe.augment.stretch)

    def draw_shift_and_gain(self, rng: np.random.Generator) -> tuple[int, float]:
        mels, gain_db = self.recipe.augment.shift_mels, self.recipe.augment.gain_db
        return int(rng.integers(-mels, mels + 1)), rng.uniform(-gain_db, gain_db)

    def row(self, rng: np.random.Generator) -> list[Layer]:
        """One recording, or two in turn. Without such changes the head would learn that neighbours always agree."""
        tiles = self.recipe.tiles
        if tiles == 1 or rng.random() >= self.recipe.augment.splice:
            return [self.layer(0, tiles, rng)]
        cut = int(rng.integers(1, tiles))
        return [self.layer(0, cut, rng), self.layer(cut, tiles, rng)]

    def layer(self, first_tile: int, end_tile: int, rng: np.random.Generator) -> Layer:
        mel, augment = self.recipe.mel, self.recipe.augment
        silence = (first_tile * mel.window_frames, (self.recipe.tiles - end_tile) * mel.window_frames)
        frames, speed = self.recipe.sample_frames - sum(silence), self.draw_speed(rng)
        is_crop = self.recipe.data.length == "crop"  # otherwise the tiles get their own part of a whole sample

        def cut() -> tuple[int, Clip]:
            chosen = int(self.cumulative.searchsorted(rng.random() * self.cumulative[-1]))
            wanted = frames if is_crop else self.recipe.sample_frames
            return chosen, self.cutter.cut(self.recordings[chosen], wanted, speed, rng)

        (chosen, clip), (shift, gain_db) = self.readable(cut), self.draw_shift_and_gain(rng)
        frames_f = clip.frames_f if is_crop else clip.frames_f[silence[0] :][:frames]
        if augment.shuffle and rng.random() < augment.shuffle:
            frames_f = shuffle_cells(frames_f, max(1, round(augment.shuffle_s * RATE_HZ / mel.hop)), rng)
        placed = replace(clip, frames_f=np.pad(frames_f, silence, constant_values=SILENT))
        return Layer(self.recordings[chosen], placed, shift, gain_db, self.loss_weights[chosen])

    def readable[Drawn](self, draw: Callable[[], Drawn]) -> Drawn:
        """Damage behind a sound header must not end a long run."""
        for _ in range(MAX_DRAWS):
            try:
                return draw()
            except UnreadableAudio as error:
                if (path := error.path) not in self.reported:
                    self.reported.add(path)
                    log.warning("Skipping %s", error)
        raise InputError(f"{path}: {MAX_DRAWS} recordings in a row cannot be read. Restore the data.")

    def collate(self, samples: Sequence[Sequence[Layer]]) -> Batch:
        layers = [layer for sample in samples for layer in sample]
        frames_nf = np.stack([layer.clip.frames_f for layer in layers])
        offset_n = np.cumsum([0, *(layer.clip.wave_t.size // self.recipe.mel.hop for layer in layers[:-1])])
        targets = (torch.from_numpy(np.stack(part)) for part in zip(*map(self.labels, samples), strict=True))
        arrays = (
            np.concatenate([layer.clip.wave_t for layer in layers]),
            np.where(frames_nf == SILENT, SILENT, frames_nf + offset_n[:, None]),
            np.array([layer.shift_mels for layer in layers]),
            np.array([layer.gain_db for layer in layers], np.float32),
            np.repeat(np.arange(len(samples)), [len(sample) for sample in samples]),
        )
        return Batch._make([*map(torch.from_numpy, arrays), Targets(*targets)])
