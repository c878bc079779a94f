"""Does the gate's estimate, which uses no labels, track the AUC that INT8 really loses?

    python -m bench.int8 RUN... --data DATA

Each run is quantised by the kit, and by NNCF alone in several ways. The estimate comes from the gate's audio, and
the loss from the test soundscapes and their solution.
"""

import argparse
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.timing import hold_to_kaggle
from kit.data.competition import load_competition
from kit.data.folder import DataFolder
from kit.data.messages import third_party_silenced
from kit.data.metrics import SOLUTION_FILE, class_aucs, read_solution
from kit.export.convert import BATCH_TILES
from kit.export.models import CALIBRATION_WINDOWS, export_run
from kit.export.quantize import import_nncf
from kit.runtime.agreement import COMPARED_WINDOWS, MAX_AUC_LOSS, compare_networks, sample_tiles
from kit.runtime.network import ENCODER_FILE, Graph, Network, full_batches, openvino_core
from kit.runtime.rows import score_alone
from kit.train.run import Run, open_run

BANDS = [0, MAX_AUC_LOSS, 0.01, 0.03, 1]


def encoders(run: Run, data: DataFolder) -> Iterator[tuple[str, Any]]:
    yield "kit", export_run(run, data, "int8")[0] / ENCODER_FILE
    nncf, original = import_nncf(), openvino_core().read_model(export_run(run, data, "f32")[0] / ENCODER_FILE)
    tiles_wmf = np.concatenate(sample_tiles(data.int8_audio[0], run.recipe.mel, CALIBRATION_WINDOWS // 3))
    front_end = nncf.IgnoredScope(patterns=["aten::.*"], validate=False)  # the backbone's layers start with its name
    seven_bits = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    ways = {
        "NNCF's defaults": {},
        "float logarithm": {"ignored_scope": front_end},
        "and 7-bit weights": {"ignored_scope": front_end, "advanced_parameters": seven_bits},
    }
    for name, options in ways.items():
        with third_party_silenced():
            quantized = nncf.quantize(original, nncf.Dataset(full_batches(tiles_wmf, BATCH_TILES)), **options)
        yield name, quantized


def measure_run(run: Run, data: DataFolder, truth: pd.DataFrame) -> Iterator[dict[str, object]]:
    def auc(network: Network) -> float:
        return class_aucs(truth, score_alone(network.as_member(), data.test_soundscapes(), data.classes)).mean()

    original = Network(export_run(run, data, "f32")[0], data.classes)
    files_wmf = sample_tiles(data.int8_audio[1], original.mel, COMPARED_WINDOWS)
    original_auc, quantized = auc(original), copy.copy(original)
    for name, encoder in encoders(run, data):
        quantized.encoder = Graph(encoder)
        estimate, loss = compare_networks(original, quantized, files_wmf), original_auc - auc(quantized)
        print(f"{run.folder}, AUC {original_auc:.4f}, {name}: estimated {estimate:.4f}, lost {loss:+.4f}", flush=True)
        yield {"way": name, "estimate": estimate, "loss": loss}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    hold_to_kaggle()
    data, truth = DataFolder(args.data, load_competition()), read_solution(args.data / SOLUTION_FILE)
    table = pd.DataFrame(row for folder in args.runs for row in measure_run(open_run(folder), data, truth))
    for groups in (table["way"], pd.cut(table["estimate"], BANDS)):
        summary = table.groupby(groups, observed=True).agg(
            {"estimate": ["mean", "max"], "loss": ["size", "mean", "max"]}
        )
        print(f"\n{summary.round(4).to_string()}")
    print(f"\nCorrelation of estimate and loss: {table['estimate'].corr(table['loss']):.2f}")


if __name__ == "__main__":
    main()
