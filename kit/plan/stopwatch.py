"""Timings of the runtime and of the CPU. Runs as a capped process: a request file in, JSON out."""

import json
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from kit.runtime.ensemble import Member, score_files, usable_cores
from kit.runtime.network import Graph, Network, import_openvino

CHANNELS = 128
SIDE = 32
LAYERS = 20
TRIALS = 5


def measure_gflops() -> float:
    """The rate of float32 convolutions on all usable cores, at its best in a few trials.

    Not matrix products: OpenVINO gives those to a library that ignores the cap on the instruction set.
    """
    openvino, cores = import_openvino(), usable_cores()
    image = np.ones((1, CHANNELS, SIDE, SIDE), np.float32)
    kernel = np.full((CHANNELS, CHANNELS, 3, 3), 1 / (9 * CHANNELS), np.float32)
    layer = parameter = openvino.opset13.parameter(image.shape, np.float32)
    for _ in range(LAYERS):
        layer = openvino.opset13.convolution(layer, kernel, [1, 1], [1, 1], [1, 1], [1, 1])
    graph, seconds = Graph(openvino.Model([layer], [parameter])), []
    with ThreadPoolExecutor(cores) as pool:
        for _ in range(TRIALS):
            started = time.perf_counter()
            list(pool.map(graph, [image] * cores))
            seconds.append(time.perf_counter() - started)
    return cores * LAYERS * 2 * kernel.size * SIDE**2 / min(seconds) / 1e9


def seconds_per_window(paths: Sequence[Path], member: Member) -> float:
    """With two files for each core, the better of two trials."""
    paths, trials = list(islice(cycle(paths), 2 * usable_cores())), []
    for _ in range(2):
        started = time.perf_counter()
        windows = sum(file.scores_kwc.shape[1] for file in score_files(paths, [member]) if file.scores_kwc is not None)
        trials.append((time.perf_counter() - started) / windows)
    return min(trials)


def time_model(folder: Path, paths: Sequence[Path], classes: Sequence[str]) -> dict[str, float]:
    started = time.perf_counter()
    member = Network(folder, classes).as_member()
    load_s = time.perf_counter() - started
    front_end_s = seconds_per_window(
        paths, replace(member, encode=lambda tiles_wmf: tiles_wmf[:, 0, :1], classify=np.asarray)
    )
    network_s = max(0.0, seconds_per_window(paths, member) - front_end_s)
    return {"load_s": load_s, "front_end_s": front_end_s, "network_s": network_s}


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_bytes())
    audio = [Path(path) for path in request["audio"]]
    models = [time_model(Path(folder), audio, request["classes"]) for folder in request["models"]]
    print(json.dumps({"gflops": measure_gflops(), "models": models}))
