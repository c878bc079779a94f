"""Training samples: a few tiles of mixed recordings, with a target for each tile."""

import logging
from collections.abc import Sequence

import numpy as np
from torch.utils.data import Dataset

from kit.data.crops import CropReader
from kit.data.metadata import Recording
from kit.data.weights import draw_probabilities
from kit.runtime.audio import Floats, UnreadableAudio
from kit.runtime.errors import InputError
from kit.runtime.tiles import cut_tile
from kit.train.augment import distort
from kit.train.recipe import Recipe

log = logging.getLogger(__name__)

MAX_DRAWS = 50


class Samples(Dataset[tuple[Floats, Floats]]):
    """An endless series, in which each sample depends only on the seed, the fold and its index."""

    def __init__(
        self, recordings: Sequence[Recording], classes: Sequence[str], reader: CropReader, recipe: Recipe, fold: int
    ) -> None:
        self.recordings, self.reader, self.recipe = recordings, reader, recipe
        self.entropy = (recipe.train.seed, fold)
        self.column = {name: index for index, name in enumerate(classes)}
        self.cumulative = draw_probabilities(recordings, recipe.data.class_balance).cumsum()
        self.tiles = 1 + 2 * recipe.model.context
        self.reported: set[str] = set()

    def seed_for(self, step: int) -> int:
        return int(np.random.SeedSequence([*self.entropy, step]).generate_state(1)[0])

    def __getitem__(self, index: int) -> tuple[Floats, Floats]:
        """Power (w, m, f) and targets (w, c). The powers of unrelated sounds add, so mixing needs no waveforms."""
        rng = np.random.default_rng([*self.entropy, index])
        power_wmf, targets_wc = self.layer(rng)
        for chance in self.recipe.augment.mix:
            if rng.random() < chance:
                other_wmf, other_wc = self.layer(rng)
                power_wmf, targets_wc = power_wmf + other_wmf, np.maximum(targets_wc, other_wc)
        return power_wmf, targets_wc

    def layer(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """One recording, or two in a row. Without such changes the head would learn that neighbours always agree."""
        if self.tiles == 1 or rng.random() >= self.recipe.augment.splice:
            return self.clip(self.tiles, rng)
        cut = int(rng.integers(1, self.tiles))
        (first_wmf, first_wc), (second_wmf, second_wc) = self.clip(cut, rng), self.clip(self.tiles - cut, rng)
        return np.concatenate([first_wmf, second_wmf]), np.concatenate([first_wc, second_wc])

    def clip(self, tiles: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        mel, stretch = self.recipe.mel, self.recipe.augment.stretch
        frames = tiles * mel.window_frames + 2 * mel.margin_frames
        recording, power_mf = self.crop(round(frames * rng.uniform(1 - stretch, 1 + stretch)), rng)
        power_mf = distort(power_mf, frames, self.recipe.augment, rng)
        targets_wc = np.zeros((tiles, len(self.column)), np.float32)
        targets_wc[:, [self.column[name] for name in recording.secondary]] = self.recipe.data.secondary_target
        targets_wc[:, self.column[recording.primary]] = 1
        starts = range(mel.margin_frames, frames - mel.margin_frames, mel.window_frames)
        return np.stack([cut_tile(power_mf, start, mel) for start in starts]), targets_wc

    def crop(self, frames: int, rng: np.random.Generator) -> tuple[Recording, Floats]:
        for _ in range(MAX_DRAWS):
            recording = self.recordings[self.cumulative.searchsorted(rng.random() * self.cumulative[-1])]
            length = self.reader.frames(recording)
            # A short recording is looped from any point, or each of its crops would be much the same.
            start = int(rng.integers(length if length < 1.5 * frames else length - frames + 1))
            try:
                return recording, self.reader.read(recording, start, frames)
            except UnreadableAudio as error:  # damage behind a sound header must not end a long run
                if recording.filename not in self.reported:
                    self.reported.add(recording.filename)
                    log.warning("Skipping %s", error)
        raise InputError(f"{recording.path}: {MAX_DRAWS} recordings in a row cannot be read. Restore the data.")
