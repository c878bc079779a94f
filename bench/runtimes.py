"""Table 5 of the 2024 paper for this machine: one model under each runtime, a whole file in each call."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from bench.cases import Case
from bench.ratios import kit_timer
from bench.timing import seconds, take_turns
from kit.data.messages import third_party_silenced
from kit.export.capture import capture
from kit.runtime.audio import Floats
from kit.runtime.crew import usable_cores
from kit.runtime.network import Graph, openvino_core
from kit.runtime.rows import write_table
from kit.runtime.tiles import read_tiles
from kit.train.model import TileModel, load_model

Infer = Callable[[Floats], Floats]


def runtimes(model: TileModel, example_bwmf: Floats, work: Path) -> dict[str, tuple[Infer, int]]:
    """Each runtime's call, and how many files it takes at once."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    cores, example = usable_cores(), torch.from_numpy(example_bwmf)
    with third_party_silenced():
        torch.onnx.export(model, (example,), work / "model.onnx", input_names=["power"], dynamo=False)
    graph = capture(model, example)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores
    session = onnxruntime.InferenceSession(work / "model.onnx", options)
    compiled = openvino_core().compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return {
        "PyTorch": (torch.inference_mode()(lambda power: model(torch.from_numpy(power)).numpy()), 1),
        "ONNX Runtime, which has no AVX2 cap": (lambda power: session.run(None, {"power": power})[0], 1),
        "OpenVINO": (lambda power: compiled(power)[0], 1),
        "OpenVINO with threads": (Graph(graph), cores),
    }


def compare_runtimes(case: Case, paths: Sequence[Path], work: Path, rounds: int) -> dict[str, float]:
    """Seconds for each file, from audio to CSV. All decode and compute spectrograms as the kit does."""
    run, recipe = case.runs[0], case.runs[0].recipe
    model = load_model(run.folder / next(iter(run.record.weights)), recipe, len(run.record.classes))
    example_bwmf = read_tiles(paths[0], recipe.mel)[None]

    def write_csv(infer: Infer, threads: int) -> None:
        with ThreadPoolExecutor(threads) as pool:
            logits = pool.map(lambda path: infer(read_tiles(path, recipe.mel)[None])[0], paths)
            write_table(pd.DataFrame(np.concatenate(list(logits))), work / "submission.csv")

    def timer(infer: Infer, threads: int) -> Callable[[], float]:
        infer(example_bwmf)
        return lambda: seconds(partial(write_csv, infer, threads)) / len(paths)

    timers = {name: timer(*runtime) for name, runtime in runtimes(model, example_bwmf, work).items()}
    timers["The kit, float32"] = kit_timer(case.float32, paths, work)
    timers["The kit, default"] = kit_timer(case.default, paths, work)
    return take_turns(timers, rounds)
