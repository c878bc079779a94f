"""What a sample should be scored as, from its layers. Axes: w windows, f frames, c classes, d features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from kit.data.recording import Recording
from kit.data.soft_labels import Halves
from kit.runtime.audio import Floats
from kit.train.clips import SILENT, Clip
from kit.train.recipe import Recipe
from kit.train.teachers import Teachers

PROBES = (0.125, 0.375, 0.625, 0.875)  # the places in a tile whose windows a teacher is asked about


@dataclass(frozen=True)
class Layer:
    """One recording's part in a sample."""

    recording: Recording
    clip: Clip
    shift_mels: int
    gain_db: float
    weight: float = 0.0  # in the loss
    targets_wc: Halves | None = None  # of a soundscape's tiles, with NaN for what is not known

    @property
    def is_noise(self) -> bool:
        return not self.recording.primary and self.targets_wc is None


class Targets[Array](NamedTuple):
    """Of a sample or a batch. Without a teacher, its arrays have no columns."""

    labels_wc: Array
    weights_wc: Array  # 0 where the loss is masked
    teacher_wc: Array  # probabilities
    taught_wc: Array  # 0 where the teacher has none
    embeddings_wd: Array  # 0 where there is none


class Labeller:
    def __init__(self, recipe: Recipe, classes: Sequence[str], teachers: Teachers) -> None:
        self.recipe, self.teachers, self.embedding_size = recipe, teachers, teachers.embedding_size
        self.column = {name: index for index, name in enumerate(classes)}

    def __call__(self, layers: Sequence[Layer]) -> Targets[Floats]:
        layers = [layer for layer in layers if not layer.is_noise] or layers[:1]
        parts = (*self.labels(layers), *self.teacher_scores(layers), self.embeddings(layers))
        return Targets(*(part.astype(np.float32) for part in parts))

    def labels(self, layers: Sequence[Layer]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Mixing unites the labels and adds the weights."""
        settings, shape = self.recipe.data, (self.recipe.tiles, len(self.column))
        primary_wc, secondary_wc, soft_wc = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        for layer in layers:
            if layer.targets_wc is not None:
                soft_wc = np.maximum(soft_wc, layer.targets_wc)
            elif layer.recording.primary:
                chance_w = [self.call_chance(layer, heard_f) for heard_f in self.heard_frames(layer)]
                for name in (layer.recording.primary, *layer.recording.secondary):
                    own_w = (primary_wc if name == layer.recording.primary else secondary_wc)[:, self.column[name]]
                    np.maximum(own_w, chance_w, out=own_w)
        if self.recipe.train.pooling == "clip":
            primary_wc, secondary_wc, soft_wc = (each.max(0)[None] for each in (primary_wc, secondary_wc, soft_wc))
        targets_wc = np.fmax(np.maximum(primary_wc, secondary_wc * settings.secondary_target), soft_wc)
        targets_wc = targets_wc.clip(settings.target_floor, 1 - 2 * settings.target_floor)
        is_unsure_wc = np.where(secondary_wc > 0, settings.mask_secondary, np.isnan(soft_wc))
        weight = sum(layer.weight for layer in layers) if settings.weigh == "loss" else 1
        return targets_wc, weight * ((primary_wc > 0) | ~is_unsure_wc).astype(float)

    def teacher_scores(self, layers: Sequence[Layer]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The highest of any layer, and where all layers have one."""
        scores_wc = np.zeros((self.recipe.tiles, len(self.column) * bool(self.teachers.logits)))
        for layer in layers if self.teachers.logits else ():
            if (logits_wc := self.teachers.logits.get(layer.recording.path)) is None:
                return scores_wc, np.zeros_like(scores_wc, bool)
            for scores_c, windows in zip(scores_wc, self.heard_windows(layer, len(logits_wc)), strict=True):
                if windows:
                    heard_wc = expit(logits_wc[windows].astype(float))
                    heard_c = heard_wc.max(0) if layer.clip.first is None else heard_wc.mean(0)
                    np.maximum(scores_c, heard_c, out=scores_c)
        return np.nan_to_num(scores_wc), ~np.isnan(scores_wc)

    def embeddings(self, layers: Sequence[Layer]) -> NDArray[np.float64]:
        """The sum of the layers', since only their direction counts."""
        sum_wd = np.zeros((self.recipe.tiles, self.embedding_size))
        if all(layer.recording.path in self.teachers.embeddings for layer in layers):
            for layer in layers:
                own_wd = np.load(self.teachers.embeddings[layer.recording.path], mmap_mode="r")
                for sum_d, windows in zip(sum_wd, self.heard_windows(layer, len(own_wd)), strict=True):
                    sum_d += own_wd[windows].mean(0, dtype=float) if windows else 0
        return sum_wd

    def heard_frames(self, layer: Layer) -> list[NDArray[np.int64]]:
        """Those of the layer's clip in each tile's window."""
        mel, tiles = self.recipe.mel, self.recipe.tiles
        frames_wf = layer.clip.frames_f[mel.margin_frames :][: tiles * mel.window_frames].reshape(tiles, -1)
        return [frames_f[frames_f != SILENT] for frames_f in frames_wf]

    def heard_windows(self, layer: Layer, count: int) -> list[list[int]]:
        """For each tile, some of the file's `count` windows, each as often as its share in the tile."""

        def windows(heard_f: NDArray[np.int64]) -> list[int]:
            probed = [self.window_at(layer, heard_f, place) for place in PROBES]
            return list(range(count)) if None in probed else [min(count - 1, each or 0) for each in probed]

        return [windows(heard_f) if heard_f.size else [] for heard_f in self.heard_frames(layer)]

    def call_chance(self, layer: Layer, heard_f: NDArray[np.int64]) -> float:
        """In a tile with these frames of the layer: that of the recording's window in which the middle one lies."""
        return layer.recording.call_chance(self.window_at(layer, heard_f, 0.5)) if heard_f.size else 0.0

    def window_at(self, layer: Layer, heard_f: NDArray[np.int64], place: float) -> int | None:
        """None for a clip that is not one stretch of its recording."""
        if layer.clip.first is None:
            return None
        frame = layer.clip.first + int(heard_f[int(place * heard_f.size)])
        return layer.recording.window_at(frame * self.recipe.mel.hop)
