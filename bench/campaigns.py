"""Whole campaigns of a real build on the local leaderboard: signs against the 2024 paper's masks and formula.

    python -m bench.campaigns BUILD --data DATA [--groupings 6]

The classes are dealt at random into five groups. Every test file is public, so that every class is scored.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from kit.data.folder import DataFolder
from kit.data.metrics import class_aucs
from kit.probe.outlook import plan_campaign
from kit.probe.results import read_results
from kit.probe.running import run_campaign
from kit.ship.build import Build, open_build
from kit.ship.ledger import Ledger
from kit.ship.local_board import LocalBoard
from kit.ship.predict import predict_table
from kit.ship.status import Pacing


def probe(build: Build, data: DataFolder, true_c: pd.Series[float], seed: int, state: Path) -> pd.DataFrame:
    dealt = np.array_split(np.random.default_rng(seed).permutation(data.classes), 5)
    groups, board, ledger = (
        {str(n): own.tolist() for n, own in enumerate(dealt)},
        LocalBoard(data, state),
        Ledger(state),
    )
    signed, masks = (
        plan_campaign(build, data, groups, 5, each, state / f"{each}{seed}", ledger) for each in ("signed", "masks")
    )
    for campaign in (signed, masks):
        run_campaign(campaign, data, board, ledger, Pacing(), wait=True, again=False)
    results = read_results(signed, ledger, "local", "public", absent=0).groups
    shown_g = np.array([spent[-1].verdict.score_range()[0] for spent in masks.attempts(masks.entries(ledger))])
    true_g = np.array([true_c[own].mean() for own in groups.values()])
    return pd.DataFrame(
        {
            "signed": [group.auc.value for group in results] - true_g,
            "paper": 0.5 + (shown_g - 0.5) * len(data.classes) / masks.sizes - true_g,
            "held": [group.auc.low <= true <= group.auc.high for group, true in zip(results, true_g, strict=True)],
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--groupings", type=int, default=6)
    args = parser.parse_args()
    build = open_build(args.build)
    data = DataFolder(
        args.data, build.record.competition.model_copy(update={"public_share": 1, "daily_submissions": 999})
    )
    true_c = class_aucs(LocalBoard(data).public, predict_table(build, data.test_soundscapes())[0])
    with tempfile.TemporaryDirectory() as state:
        table = pd.concat(probe(build, data, true_c, seed, Path(state)) for seed in range(args.groupings))
    print((table[["signed", "paper"]] ** 2).mean().pow(0.5).round(4).to_string())
    print(f"The bounds held {table['held'].sum()} of {len(table)} groups")


if __name__ == "__main__":
    main()
