"""A model in INT8 beside its original. Runs as a capped process: a request file in, JSON out."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kit.data.metrics import class_aucs
from kit.runtime.agreement import COMPARED_WINDOWS, compare_networks, sample_tiles
from kit.runtime.network import Network
from kit.runtime.rows import score_alone


def labelled_losses(original: Network, quantized: Network, paths: Sequence[Path], truth: pd.DataFrame) -> list[float]:
    """The AUC lost in each class that the labels can judge."""
    before, after = (score_alone(each.as_member(), paths, list(truth.columns)) for each in (original, quantized))
    truth = truth[truth.index.isin(before.index)]
    return (class_aucs(truth, before) - class_aucs(truth, after)).tolist()


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_bytes())
    truth = pd.DataFrame(**request["truth"])
    original, quantized = (Network(Path(folder), list(truth.columns)) for folder in request["models"])
    files_wmf = sample_tiles([Path(path) for path in request["audio"]], original.mel, COMPARED_WINDOWS)
    losses = labelled_losses(original, quantized, [Path(path) for path in request["labelled"]], truth)
    print(json.dumps({"estimated_loss": compare_networks(original, quantized, files_wmf), "labelled_losses": losses}))
