"""Exported networks, run by OpenVINO."""

import json
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import expit

from kit.runtime.audio import Floats
from kit.runtime.crew import usable_cores
from kit.runtime.ensemble import Member
from kit.runtime.mel import MelSpec

ENCODER_FILE = "encoder.xml"
HEAD_FILE = "head.xml"
CARD_FILE = "model.json"  # the spectrogram that the model takes, its classes, and how many tiles its head reaches
HEAD_WINDOWS = 64


@cache
def import_openvino() -> ModuleType:
    """Late, because the notebook installs it first, and because importing it sends telemetry unless told not to."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    return openvino


@cache
def openvino_core() -> Any:
    """One for the whole process. Each sets a signal stack, and after two are freed out of order, Ctrl-C crashes."""
    return import_openvino().Core()


class Graph:
    """A compiled model that several threads can call at once, each on one core."""

    def __init__(self, model: Any) -> None:
        cores = usable_cores()
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # or it would be bfloat16 on some CPUs, and unlike Kaggle's result
            "NUM_STREAMS": cores,
            "INFERENCE_NUM_THREADS": cores,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
        }
        self.compiled = openvino_core().compile_model(model, "CPU", settings)
        self.idle_requests: SimpleQueue[Any] = SimpleQueue()
        self.shape = [max(1, size.get_min_length()) for size in self.compiled.input().get_partial_shape()]
        # OpenVINO's bindings set up numpy in their first call, and deadlock if a second thread joins in then.
        self(np.ones(self.shape, np.float32))

    def __call__(self, values: Floats, output: int = 0) -> Floats:
        try:
            request = self.idle_requests.get_nowait()
        except Empty:  # never wait for one, since a thread that hangs keeps its own
            request = self.compiled.create_infer_request()
        try:
            return request.infer(values, share_inputs=True)[output]
        finally:
            self.idle_requests.put(request)


def full_batches(tiles_wmf: Floats, size: int) -> list[Floats]:
    """An encoder takes a fixed number of tiles, so a short last batch repeats some."""
    batches = [tiles_wmf[first : first + size] for first in range(0, len(tiles_wmf), size)]
    return [*batches[:-1], np.resize(batches[-1], (size, *tiles_wmf.shape[1:]))] if len(tiles_wmf) % size else batches


class Network:
    """The encoder sees each tile once. The head looks across tiles."""

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        """Compile an exported model, with its outputs in the order of `classes`. It may know only some of them."""
        card = json.loads((folder / CARD_FILE).read_bytes())
        self.mel, self.reach = MelSpec(**card["mel"]), card.get("reach", sys.maxsize)
        self.classes, self.known = classes, [name for name in classes if name in card["classes"]]
        self.columns = list(map(card["classes"].index, self.known))
        self.encoder = Graph(folder / ENCODER_FILE)
        self.head = Graph(folder / HEAD_FILE)

    def encode(self, tiles_wmf: Floats) -> Floats:
        batches = full_batches(tiles_wmf, self.encoder.shape[0])
        return np.concatenate([self.encoder(batch) for batch in batches])[: len(tiles_wmf)]

    def logits(self, steps_wsd: Floats) -> Floats:
        """Of the known classes. A stretch at a time, since the head's cost grows with the square of its input."""
        stretches = []
        for first in range(0, len(steps_wsd), HEAD_WINDOWS):
            start = max(0, first - self.reach)
            logits_wc = self.head(steps_wsd[None, start : first + HEAD_WINDOWS + self.reach])[0]
            stretches.append(logits_wc[first - start :][:HEAD_WINDOWS, self.columns])
        return np.concatenate(stretches)

    def classify(self, steps_wsd: Floats) -> Floats:
        return expit(self.logits(steps_wsd))

    def as_member(self, weight: float = 1.0, shifted: bool = False, run: str | None = None) -> Member:
        return Member(self.mel, self.encode, self.classify, weight, shifted, run).scoring(self.classes, self.known)
