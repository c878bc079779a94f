"""The grid `techniques`: make what its cases read, train it, and score its finished runs on the test soundscapes."""

import argparse
import contextlib
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bench.stand_in import write_stand_in
from kit.data.competition import load_competition
from kit.data.folder import DataFolder
from kit.data.metrics import SOLUTION_FILE, macro_auc, read_solution
from kit.export.outside import import_model
from kit.plan.comparison import run_grid
from kit.plan.grid import load_grid
from kit.plan.pseudo_label import pseudo_label
from kit.runtime.rows import score_alone
from kit.train.model import load_model
from kit.train.pipeline import train_run
from kit.train.recipe import Recipe, load_recipe
from kit.train.run import RUN_FILE, Run, open_run


def trained(recipe: Recipe, data: DataFolder, out: Path) -> Run:
    return open_run(out) if (out / RUN_FILE).is_file() else train_run(recipe, data, out)


def auc_on_test(run: Run, data: DataFolder) -> float | None:
    model = load_model(run.weights_paths()[0], run.recipe, len(run.record.classes))
    table = score_alone(model.as_member(), data.test_soundscapes(), data.classes)
    return macro_auc(read_solution(data.root / SOLUTION_FILE), table)


def compare_techniques(data: DataFolder, other: DataFolder) -> pd.DataFrame:
    plain = (grid := load_grid("techniques")).cases[0]
    if not Path("labels").exists():
        run_grid(replace(grid, cases=[plain]), data, Path("runs"))
        pseudo_label(Path("runs"), data, Path("labels"), with_recordings=True)
    if not Path("teacher").exists():
        quick = trained(load_recipe("quick"), data, Path("quick"))
        import_model(write_stand_in(quick, data.classes, Path("stand-in")), data, Path("teacher"))
    brief = plain.recipes[0].train.model_copy(update={"epochs": 5})
    trained(plain.recipes[0].model_copy(update={"train": brief}), other, Path("other-run"))
    cases = run_grid(grid, data, Path("runs")).cases
    scores = {case.name: [auc_on_test(open_run(folder), data) for folder in case.runs] for case in cases}
    return pd.DataFrame(scores).agg(["mean", "std"]).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="A folder with a solution.")
    parser.add_argument("--other", type=Path, required=True, help="A folder of other classes.")
    parser.add_argument("--noise", type=Path, required=True, help="A folder of bird-free sounds.")
    given = parser.parse_args()
    folders = [DataFolder(root.resolve(), load_competition()) for root in (given.data, given.other)]
    given.work.mkdir(parents=True, exist_ok=True)
    if not (noise := given.work / "noise").exists():
        noise.symlink_to(given.noise.resolve(), target_is_directory=True)
    with contextlib.chdir(given.work):
        print(compare_techniques(*folders).round(3).to_string())
