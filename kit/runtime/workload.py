"""A fixed workload, timed on Kaggle and on the user's machine so that one can be projected to the other."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np

from kit.runtime.audio import WINDOW_SAMPLES
from kit.runtime.crew import usable_cores
from kit.runtime.mel import MelSpec, power_mel
from kit.runtime.network import Graph, import_openvino

SPEED_LABEL = "CPU speed: "  # begins the log's line that the kit reads back
CHANNELS = 128
SIDE = 32
LAYERS = 20
MEL_WINDOWS = 96
TRIALS = 7


def calls_per_second(work: Callable[[], object]) -> float:
    """On all usable cores, as the median of a few trials."""
    cores, seconds = usable_cores(), []
    with ThreadPoolExecutor(cores) as pool:
        for _ in range(TRIALS):
            started = time.perf_counter()
            list(pool.map(lambda _: work(), range(cores)))
            seconds.append(time.perf_counter() - started)
    return cores / median(seconds)


def measure_gflops() -> float:
    """Of float32 convolutions. OpenVINO gives matrix products to a library that ignores a cap on the instructions."""
    openvino = import_openvino()
    image = np.ones((1, CHANNELS, SIDE, SIDE), np.float32)
    kernel = np.full((CHANNELS, CHANNELS, 3, 3), 1 / (9 * CHANNELS), np.float32)
    layer = parameter = openvino.opset13.parameter(image.shape, np.float32)
    for _ in range(LAYERS):
        layer = openvino.opset13.convolution(layer, kernel, [1, 1], [1, 1], [1, 1], [1, 1])
    graph = Graph(openvino.Model([layer], [parameter]))
    return LAYERS * 2 * kernel.size * SIDE**2 * calls_per_second(lambda: graph(image)) / 1e9


def measure_speed() -> dict[str, float]:
    """Convolutions gain from wide registers; spectrograms stand for the work that does not."""
    wave_t = np.random.default_rng(0).random(MEL_WINDOWS * WINDOW_SAMPLES, np.float32)
    spectrograms = MEL_WINDOWS * calls_per_second(lambda: power_mel(wave_t, MelSpec()))
    return {"gflops": measure_gflops(), "spectrograms_per_s": spectrograms}
