"""What weights that have decayed to almost nothing cost on this CPU, as they are and after export's cure."""

from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.timing import seconds, take_turns
from kit.export.capture import capture
from kit.export.convert import drop_negligible_weights
from kit.export.quantize import CONVOLUTIONS
from kit.runtime.audio import Floats
from kit.runtime.network import Graph, import_openvino, openvino_core
from kit.runtime.tiles import read_tiles
from kit.train.model import load_model
from kit.train.run import Run

DECAYS = (1e-20, 1e-39)  # too small to multiply together, and denormal as it stands


def count_denormals(graph: Any, tile: Floats) -> int:
    """In the convolutions' weights, inputs and outputs."""
    openvino = import_openvino()
    nodes = [node for node in graph.get_ops() if node.get_type_name() in CONVOLUTIONS]
    taps = openvino.Model(
        [port for node in nodes for port in (node.input_value(0), node.output(0))], graph.get_parameters()
    )
    arrays = [*openvino_core().compile_model(taps, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(tile).values()]
    arrays += [node.input_value(1).get_node().data for node in nodes]
    return sum(int(np.count_nonzero(values[np.abs(values) < np.finfo(np.float32).tiny])) for values in arrays)


@torch.no_grad()
def compare_denormals(run: Run, path: Path) -> dict[str, dict[str, float]]:
    """Weight decay is mimicked by shrinking half of the channels that each batch norm gives."""
    model = load_model(run.folder / next(iter(run.record.weights)), run.recipe, len(run.record.classes))
    tile = read_tiles(path, run.recipe.mel, 1)

    def convert() -> Any:
        return capture(deepcopy(model.encoder), torch.from_numpy(tile))  # a graph shares its module's weights

    graphs = {"as trained": convert()}
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            for first, decay in enumerate(DECAYS):
                norm.weight[first::4] *= decay
                norm.bias[first::4] *= decay
    graphs |= {"decayed": convert(), "decayed, then exported": convert()}
    drop_negligible_weights(graphs["decayed, then exported"])
    times = take_turns({name: partial(seconds, partial(Graph(graph), tile)) for name, graph in graphs.items()}, 50)
    return {name: {"ms": 1000 * times[name], "denormals": count_denormals(graphs[name], tile)} for name in graphs}
