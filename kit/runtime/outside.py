"""A model from elsewhere, which takes audio. Axes: w windows, k parts of one, t samples, o outputs, c classes."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from kit.runtime.audio import Floats
from kit.runtime.ensemble import Member
from kit.runtime.network import CARD_FILE, Graph, full_batches
from kit.runtime.waves import WaveSpec

OUTSIDE_FILE = "outside.xml"
SCORES = 0  # the graph's outputs
EMBEDDINGS = 1
ACTIVATIONS = {"sigmoid": expit, "softmax": lambda logits: softmax(logits, axis=-1), "none": lambda p: p.clip(0, 1)}


class OutsideNetwork:
    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        card = json.loads((folder / CARD_FILE).read_bytes())
        self.classes, self.wave, self.activate = classes, WaveSpec(**card["wave"]), ACTIVATIONS[card["activation"]]
        self.outputs: dict[str, list[int]] = card["outputs"]  # those of each class that it covers
        self.gathered = np.concatenate(list(self.outputs.values()))
        self.firsts_c = np.cumsum([0, *map(len, self.outputs.values())])[:-1]
        self.graph = Graph(folder / OUTSIDE_FILE)

    def scores(self, parts_wkt: Floats) -> Floats:
        """A class gets the highest of its outputs in any part of the window."""
        scores_wo = self.activate(self._run(parts_wkt, SCORES)).max(axis=1)
        return np.maximum.reduceat(scores_wo[:, self.gathered], self.firsts_c, axis=1)

    def embeddings(self, parts_wkt: Floats) -> Floats:
        """Of length 1."""
        mean_wd = self._run(parts_wkt, EMBEDDINGS).mean(axis=1)
        return mean_wd / np.linalg.norm(mean_wd, axis=1, keepdims=True).clip(min=1e-12)

    def as_member(self, weight: float = 1.0, shifted: bool = False, run: str | None = None) -> Member:
        return Member(self.wave, self.scores, np.asarray, weight, shifted, run).scoring(self.classes, [*self.outputs])

    def _run(self, parts_wkt: Floats, output: int) -> Floats:
        (windows, parts, samples), shape = parts_wkt.shape, self.graph.shape
        batches = full_batches(parts_wkt.reshape(-1, samples), shape[0])
        results = np.concatenate([self.graph(batch.reshape(shape), output) for batch in batches])
        return results[: windows * parts].reshape(windows, parts, -1).astype(np.float32)
