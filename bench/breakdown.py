"""Where a file's time goes on one core, and how near the convolutions come to the CPU's arithmetic limit."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.timing import seconds
from kit.export.convert import BATCH_TILES
from kit.export.quantize import CONVOLUTIONS
from kit.runtime.audio import Floats
from kit.runtime.mounts import MODELS_FOLDER
from kit.runtime.network import ENCODER_FILE, Network, full_batches, openvino_core
from kit.runtime.rows import write_table
from kit.runtime.tiles import read_pieces, read_tiles
from kit.ship.build import Build

STAGES = ["decode", "mel", "convolutions", "grouped convolutions", "other layers", "head", "CSV"]
LAYER_STAGES = dict(zip(CONVOLUTIONS, STAGES[2:4], strict=True))
# With AVX2, two multiplier instructions make 32 products of bytes, or 16 of floats.
INT8_PEAK_FACTOR = 2


def best_seconds(work: Callable[[], object]) -> float:
    return min(seconds(work) for _ in range(3))


def layer_seconds(encoder: Any, tiles_wmf: Floats) -> dict[str, float]:
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "PERF_COUNT": True}
    request = openvino_core().compile_model(encoder, "CPU", settings).create_infer_request()
    for batch in (batches := full_batches(tiles_wmf, BATCH_TILES)):
        request.infer(batch)
    totals: dict[str, float] = defaultdict(float)
    for layer in request.profiling_info:  # each reading is the mean of the calls so far
        totals[LAYER_STAGES.get(layer.node_type, "other layers")] += layer.real_time.total_seconds() * len(batches)
    return totals


def convolution_gflop(encoder: Any) -> float:
    """For one batch."""
    nodes = [node for node in encoder.get_ops() if node.get_type_name() in CONVOLUTIONS]
    return sum(2 * math.prod(n.get_output_shape(0)) * math.prod(list(n.get_input_shape(1))[-3:]) for n in nodes) / 1e9


def break_down(build: Build, path: Path, core_gflops: float, work: Path) -> dict[str, float]:
    """Seconds for each stage; and as `limit`, those of the convolutions' arithmetic alone at the core's best rate."""
    times: dict[str, float] = dict.fromkeys([*STAGES, "limit"], 0.0)
    folders = [build.dataset / MODELS_FOLDER / member.model for member in build.record.members]
    networks, pieces = [Network(folder, build.record.classes) for folder in folders], list(read_pieces(path))
    mel = networks[0].mel
    tiles_wmf = read_tiles(path, mel)
    times["decode"] = best_seconds(lambda: list(read_pieces(path)))
    times["mel"] = best_seconds(lambda: [piece.tiles(mel) for piece in pieces])
    for member, folder, network in zip(build.record.members, folders, networks, strict=True):
        encoder, steps_wsd = openvino_core().read_model(folder / ENCODER_FILE), network.encode(tiles_wmf)
        for stage, spent_s in layer_seconds(encoder, tiles_wmf).items():
            times[stage] += spent_s
        times["head"] += best_seconds(partial(network.classify, steps_wsd))
        peak_gflops = core_gflops * (INT8_PEAK_FACTOR if member.original else 1)
        times["limit"] += len(tiles_wmf) / BATCH_TILES * convolution_gflop(encoder) / peak_gflops
    times["CSV"] = best_seconds(partial(write_table, pd.DataFrame(network.classify(steps_wsd)), work / "one.csv"))
    return times


def plot(table: pd.DataFrame, path: Path) -> None:
    """From a row of `break_down` for each build."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes, table = figure.subplots(), table[::-1]
    table[STAGES].plot.barh(stacked=True, ax=axes, width=0.7, xlabel="Seconds of one core for each file")
    axes.plot(table["limit"], range(len(table)), "k|", markersize=20, label="arithmetic limit")
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "kit"}):
        figure.savefig(path, metadata={"Date": None})
