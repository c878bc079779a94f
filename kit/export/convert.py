"""A torch model to OpenVINO, and the check that the two agree."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kit.data.documents import write_text
from kit.export.capture import capture
from kit.export.saving import save_graph
from kit.runtime.audio import Floats
from kit.runtime.errors import KitError
from kit.runtime.mel import MelSpec
from kit.runtime.network import CARD_FILE, ENCODER_FILE, HEAD_FILE, Network, import_openvino
from kit.runtime.tiles import read_tiles
from kit.train.model import TileModel

NEGLIGIBLE_WEIGHT = 1e-8  # four of these still multiply to a normal number
LOGIT_TOLERANCE = 2e-3
CHECKED_WINDOWS = 8
BATCH_TILES = 4  # enough to reuse the weights, and few enough to stay in the CPU's cache


def convert(model: TileModel, mel: MelSpec, classes: Sequence[str], folder: Path) -> None:
    """Write the encoder for a batch of tiles, the head for any number of them, and the model's card."""
    tiles = torch.ones(BATCH_TILES, mel.n_mels, mel.tile_frames)
    steps = torch.from_numpy(model.encode(tiles.numpy()))[None].contiguous()
    graphs = {ENCODER_FILE: capture(model.encoder, tiles), HEAD_FILE: capture(model.head, steps, free_axis=1)}
    for name, graph in graphs.items():
        drop_negligible_weights(graph)
        save_graph(graph, folder / name)
    write_text(folder / CARD_FILE, json.dumps({"mel": asdict(mel), "classes": classes, "reach": model.head.reach}))


def drop_negligible_weights(graph: Any) -> None:
    """Weight decay leaves tiny values, whose products are denormal numbers, which some CPUs handle very slowly.

    Done on the graph, since folding batch norm into a convolution makes more of them. A lone number is an
    epsilon, and stays.
    """
    ops = import_openvino().opset13
    for node in graph.get_ops():
        if node.get_type_name() == "Constant" and node.data.dtype == np.float32 and node.data.size > 1:
            negligible = np.abs(node.data) < NEGLIGIBLE_WEIGHT
            if node.data[negligible].any():
                node.output(0).replace(ops.constant(np.where(negligible, np.float32(0), node.data)).output(0))


def check_tiles(paths: Sequence[Path], mel: MelSpec) -> list[Floats]:
    return [read_tiles(path, mel, CHECKED_WINDOWS) for path in paths]


def require_agreement(model: TileModel, folder: Path, files_wmf: Sequence[Floats], source: Path) -> None:
    """Raise unless the files in `folder`, loaded as the notebook loads them, give the logits of `model`."""
    network = Network(folder, json.loads((folder / CARD_FILE).read_bytes())["classes"])
    for tiles_wmf in files_wmf:
        expected, exported = (each.logits(each.encode(tiles_wmf)) for each in (model, network))
        if not np.allclose(exported, expected, rtol=LOGIT_TOLERANCE, atol=LOGIT_TOLERANCE):
            raise KitError(
                f"{source}: OpenVINO's logits differ from torch's by {np.abs(exported - expected).max():.3g} "
                f"(allowed: {LOGIT_TOLERANCE}). This model cannot be exported faithfully; try another backbone."
            )
