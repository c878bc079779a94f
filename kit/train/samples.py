"""Training samples as the loaders make them: audio, labels and random choices. The device does the arithmetic.

Axes: b samples, n layers, w windows, f frames, c classes, t audio samples.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from kit.data.crops import CropReader
from kit.data.recording import Recording
from kit.data.weights import balanced_shares
from kit.runtime.audio import RATE_HZ, Floats, UnreadableAudio
from kit.runtime.errors import InputError
from kit.train.clips import SILENT, Clip, Cutter, shuffle_cells
from kit.train.recipe import Recipe

log = logging.getLogger(__name__)

MAX_DRAWS = 50


@dataclass(frozen=True)
class Layer:
    """One recording's part in a sample."""

    recording: Recording
    clip: Clip
    shift_mels: int
    gain_db: float
    weight: float = 0.0  # in the loss


class Batch(NamedTuple):
    wave_t: Tensor  # every layer's, end to end
    frames_nf: Tensor  # of that wave
    shift_n: Tensor
    gain_db_n: Tensor
    sample_n: Tensor
    targets_bwc: Tensor
    weights_bwc: Tensor  # 0 where the loss is masked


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
    ) -> None:
        self.recordings, self.noises, self.recipe, self.entropy = recordings, noises, recipe, (recipe.train.seed, fold)
        self.column = {name: index for index, name in enumerate(classes)}
        shares = balanced_shares(recordings, recipe.data.class_balance)
        self.in_loss = recipe.data.weigh == "loss"
        self.cumulative = (np.ones_like(shares) if self.in_loss else shares).cumsum()
        self.loss_weights = shares * len(shares)
        self.cutter = Cutter(reader, recipe.mel, recipe.data.length, recipe.data.pad, recipe.length_frames)
        self.noise_cutter = Cutter(reader, recipe.mel, "crop", "loop", recipe.sample_frames)
        self.reported: set[str] = set()

    def seed_for(self, step: int) -> int:
        return int(np.random.SeedSequence([*self.entropy, step]).generate_state(1)[0])

    def __getitem__(self, index: int) -> list[Layer]:
        rng, noise = np.random.default_rng([*self.entropy, index]), self.recipe.noise
        layers = self.row(rng)
        for chance in self.recipe.augment.mix:
            if rng.random() < chance:
                layers += self.row(rng)
        if self.noises and rng.random() < noise.chance:
            frames = self.recipe.sample_frames
            chosen, clip = self.cut(
                self.noise_cutter, self.noises, lambda: rng.integers(len(self.noises)), frames, 1, rng
            )
            layers.append(Layer(self.noises[chosen], clip, 0, rng.uniform(*noise.level_db)))
        return layers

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
        frames, speed = self.recipe.sample_frames - sum(silence), rng.uniform(1 - augment.stretch, 1 + augment.stretch)
        is_crop = self.recipe.data.length == "crop"  # otherwise the tiles get their own part of a whole sample
        chosen, clip = self.cut(
            self.cutter,
            self.recordings,
            lambda: self.cumulative.searchsorted(rng.random() * self.cumulative[-1]),
            frames if is_crop else self.recipe.sample_frames,
            speed,
            rng,
        )
        shift = int(rng.integers(-augment.shift_mels, augment.shift_mels + 1))
        gain_db = rng.uniform(-augment.gain_db, augment.gain_db)
        frames_f = clip.frames_f if is_crop else clip.frames_f[silence[0] :][:frames]
        if augment.shuffle and rng.random() < augment.shuffle:
            frames_f = shuffle_cells(frames_f, max(1, round(augment.shuffle_s * RATE_HZ / mel.hop)), rng)
        placed = replace(clip, frames_f=np.pad(frames_f, silence, constant_values=SILENT))
        return Layer(self.recordings[chosen], placed, shift, gain_db, self.loss_weights[chosen])

    def cut(
        self,
        cutter: Cutter,
        recordings: Sequence[Recording],
        draw: Callable[[], np.integer],
        frames: int,
        speed: float,
        rng: np.random.Generator,
    ) -> tuple[int, Clip]:
        for _ in range(MAX_DRAWS):
            recording = recordings[chosen := int(draw())]
            try:
                return chosen, cutter.cut(recording, frames, speed, rng)
            except UnreadableAudio as error:  # damage behind a sound header must not end a long run
                if recording.filename not in self.reported:
                    self.reported.add(recording.filename)
                    log.warning("Skipping %s", error)
        raise InputError(f"{recording.path}: {MAX_DRAWS} recordings in a row cannot be read. Restore the data.")

    def labels(self, layers: Sequence[Layer]) -> tuple[Floats, Floats]:
        """Targets and loss weights, both (w, c). Mixing unites the labels and adds the weights."""
        mel, settings, shape = self.recipe.mel, self.recipe.data, (self.recipe.tiles, len(self.column))
        primary_wc, secondary_wc = np.zeros(shape), np.zeros(shape)
        for layer in layers:
            if layer.recording.primary:
                frames_wf = layer.clip.frames_f[mel.margin_frames :][: shape[0] * mel.window_frames].reshape(
                    shape[0], -1
                )
                chance_w = [self.call_chance(layer, frames_f[frames_f != SILENT]) for frames_f in frames_wf]
                for name in (layer.recording.primary, *layer.recording.secondary):
                    own_w = (primary_wc if name == layer.recording.primary else secondary_wc)[:, self.column[name]]
                    np.maximum(own_w, chance_w, out=own_w)
        if self.recipe.train.pooling == "clip":
            primary_wc, secondary_wc = primary_wc.max(0)[None], secondary_wc.max(0)[None]
        targets_wc = np.maximum(primary_wc, secondary_wc * settings.secondary_target)
        targets_wc = targets_wc.clip(settings.target_floor, 1 - 2 * settings.target_floor)
        counted_wc = (primary_wc > 0) | ~((secondary_wc > 0) & settings.mask_secondary)
        weight = sum(layer.weight for layer in layers) if self.in_loss else 1
        return targets_wc.astype(np.float32), (weight * counted_wc).astype(np.float32)

    def call_chance(self, layer: Layer, heard_f: NDArray[np.int64]) -> float:
        """In a tile with these frames of the layer: that of the recording's window in which the middle one lies."""
        if not heard_f.size:
            return 0.0
        if layer.clip.first is None:
            return layer.recording.call_chance(None)
        middle = (layer.clip.first + int(heard_f[heard_f.size // 2])) * self.recipe.mel.hop
        return layer.recording.call_chance(layer.recording.window_at(middle))

    def collate(self, samples: Sequence[Sequence[Layer]]) -> Batch:
        layers = [layer for sample in samples for layer in sample]
        frames_nf = np.stack([layer.clip.frames_f for layer in layers])
        offset_n = np.cumsum([0, *(layer.clip.wave_t.size // self.recipe.mel.hop for layer in layers[:-1])])
        targets, weights = zip(*map(self.labels, samples), strict=True)
        arrays = (
            np.concatenate([layer.clip.wave_t for layer in layers]),
            np.where(frames_nf == SILENT, SILENT, frames_nf + offset_n[:, None]),
            np.array([layer.shift_mels for layer in layers]),
            np.array([layer.gain_db for layer in layers], np.float32),
            np.repeat(np.arange(len(samples)), [len(sample) for sample in samples]),
            np.stack(targets),
            np.stack(weights),
        )
        return Batch(*map(torch.from_numpy, arrays))
