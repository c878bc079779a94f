"""Exported networks, run by OpenVINO."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any

import numpy as np

from kit.runtime.audio import Floats
from kit.runtime.ensemble import Member, usable_cores
from kit.runtime.mel import MelSpec

ENCODER_FILE = "encoder.xml"
HEAD_FILE = "head.xml"
CARD_FILE = "model.json"  # the spectrogram that the model takes, and the classes that it gives


@cache
def import_openvino() -> ModuleType:
    """Late, because the notebook installs it first, and because importing it sends telemetry unless told not to."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    return openvino


@cache
def tile_pool() -> ThreadPoolExecutor:
    """All files' tiles queue here, so that every core is busy even with one file."""
    return ThreadPoolExecutor(usable_cores())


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
        compiled = import_openvino().Core().compile_model(model, "CPU", settings)
        self.idle_requests: SimpleQueue[Any] = SimpleQueue()
        for _ in range(cores):
            self.idle_requests.put(compiled.create_infer_request())
        # OpenVINO's bindings set up numpy in their first call, and deadlock if a second thread joins in then.
        self(np.ones([max(1, size.get_min_length()) for size in compiled.input().get_partial_shape()], np.float32))

    def __call__(self, values: Floats) -> Floats:
        request = self.idle_requests.get()
        try:
            return request.infer(values, share_inputs=True)[0]
        finally:
            self.idle_requests.put(request)


class Network:
    """The encoder sees each tile once, and alone, which keeps it in the CPU's cache. The head sees the whole file."""

    def __init__(self, folder: Path, columns: Sequence[int]) -> None:
        self.encoder = Graph(folder / ENCODER_FILE)
        self.head = Graph(folder / HEAD_FILE)
        self.columns = list(columns)

    def logits(self, tiles_wmf: Floats) -> Floats:
        features = np.stack(list(tile_pool().map(self.encoder, tiles_wmf[:, None])), axis=1)
        return self.head(features)[0][:, self.columns]

    def __call__(self, tiles_wmf: Floats) -> Floats:
        return np.exp(-np.logaddexp(0, -self.logits(tiles_wmf)))


def load_member(folder: Path, classes: Sequence[str], weight: float = 1.0) -> Member:
    """Compile an exported model, with its outputs in the order of `classes`."""
    card = json.loads((folder / CARD_FILE).read_bytes())
    return Member(MelSpec(**card["mel"]), Network(folder, [card["classes"].index(name) for name in classes]), weight)
