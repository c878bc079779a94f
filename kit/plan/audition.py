"""Models in INT8 beside their originals. Runs as a capped process: a request file in, JSON out."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from kit.data.metrics import class_aucs
from kit.runtime.agreement import COMPARED_WINDOWS, file_logits, rank_agreement, sample_tiles
from kit.runtime.audio import Floats
from kit.runtime.ensemble import score_files
from kit.runtime.network import Network
from kit.runtime.rows import score_table
from kit.runtime.tiles import PIECE_WINDOWS

TIMED_ROUNDS = 7


def speed_up(original: Network, quantized: Network, tiles_wmf: Floats) -> float:
    """The two take turns, so that other work on the machine slows both."""

    def seconds(network: Network) -> float:
        started = time.perf_counter()
        network.encode(tiles_wmf[:PIECE_WINDOWS])
        return time.perf_counter() - started

    return median(seconds(original) / seconds(quantized) for _ in range(TIMED_ROUNDS))


def auc_losses(original: Network, quantized: Network, paths: Sequence[Path], truth: pd.DataFrame) -> list[float]:
    """For each class that the labels can judge."""
    members = [[network.as_member()] for network in (original, quantized)]
    before, after = (score_table(score_files(paths, each), each, list(truth.columns)) for each in members)
    truth = truth[truth.index.isin(before.index)]
    return (class_aucs(truth, before) - class_aucs(truth, after)).tolist()


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_bytes())
    truth = pd.DataFrame(**request["truth"])
    original, quantized = (Network(Path(folder), list(truth.columns)) for folder in request["models"])
    files_wmf = sample_tiles([Path(path) for path in request["audio"]], original.mel, COMPARED_WINDOWS)
    result = {
        "agreement": rank_agreement(file_logits(original, files_wmf), file_logits(quantized, files_wmf)),
        "speed_up": speed_up(original, quantized, np.concatenate(files_wmf)),
        "auc_losses": auc_losses(original, quantized, [Path(path) for path in request["labelled"]], truth),
    }
    print(json.dumps(result))
