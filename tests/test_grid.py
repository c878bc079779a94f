from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import studentized_range

from kit.data.resources import SHIPPED
from kit.plan.comparison import least_difference
from kit.plan.grid import load_grid
from kit.train.recipe import load_recipe
from kit.train.run import open_run


@pytest.mark.parametrize(
    "path", sorted((SHIPPED / "train_scripts" / "grids").glob("*.toml")), ids=lambda path: path.stem
)
def test_each_shipped_grid_has_distinct_valid_cases(path):
    cases = load_grid(path.stem).cases
    assert len({(case.recipes[0].model_dump_json(), case.smoothing) for case in cases}) == len(cases) > 1


def test_the_methods_add_up_to_the_papers_recipe():
    assert load_grid("methods").cases[-1].recipes[0] == load_recipe("paper-2024")


def test_the_least_difference_of_two_cases_is_the_paired_t_tests():
    # Differences of 1, 2 and 3 have a standard error of 1 / sqrt(3), and t is 4.303 with two degrees of freedom.
    assert least_difference(np.array([[10, 50, 20], [11, 52, 23]])) == pytest.approx(4.303 / 3**0.5, rel=1e-3)
    assert least_difference(np.array([[1], [2]])) is None


def test_equal_cases_are_seldom_told_apart(monkeypatch):
    monkeypatch.setattr(studentized_range, "ppf", cache(studentized_range.ppf))  # a tenth of a second each time
    rng = np.random.default_rng(0)
    trials = rng.normal(size=(150, 6, 3)) + 5 * rng.normal(size=(150, 1, 3))
    assert 0.01 < np.mean([np.ptp(scores.mean(1)) > least_difference(scores) for scores in trials]) < 0.1


def test_a_grid_trains_each_recipe_once_tabulates_and_resumes(birdclef, data, recipe_path):
    axes = '[vary]\ntrain.lr = [3e-3, 1e-9]\n"plan.smoothing" = [0, 0.5]'
    Path("grid.toml").write_text(f"recipe = '{recipe_path}'\nseeds = 2\n{axes}", encoding="utf-8")
    command = ["grid", "grid.toml", "--data", data.root, "--set", "train.epochs=9"]
    good, smoothed, useless, _ = birdclef(*command, "--json").json["cases"]
    assert good["scores"] == [pytest.approx(open_run(Path(run)).record.metrics.soundscape_auc) for run in good["runs"]]
    assert (good["mean"], good["spread"]) == pytest.approx((np.mean(good["scores"]), np.std(good["scores"], ddof=1)))
    assert smoothed["mean"] < good["mean"] - 0.1  # the generated windows are independent
    assert (good["within_noise"], useless["within_noise"], len(list(Path("grid-runs").iterdir()))) == (True, False, 4)
    repeat = birdclef(*command)
    assert ("Epoch" in repeat.err, "best" in repeat.out, "within the seeds' noise" in repeat.out) == (False, True, True)


def test_cases_with_other_recordings_are_judged_on_those_that_all_held_out(birdclef, data, recipe_path):
    Path("w.csv").write_text("filename,weight\n" + "".join(f"piper1/clip{n}.ogg,0\n" for n in range(4)))
    settings = "[set]\ntrain = {folds = 2, epochs = 1, samples_per_epoch = 8}\n[vary]\ndata.weights = ['none', 'w.csv']"
    grid = f"recipe = '{recipe_path}'\nseeds = 1\nmetric = 'out_of_fold_accuracy'\n{settings}"
    Path("grid.toml").write_text(grid, encoding="utf-8")
    for case in birdclef("grid", "grid.toml", "--data", data.root, "--json").json["cases"]:
        top = pd.read_csv(Path(*case["runs"], "out_of_fold.csv"), index_col=0).idxmax(axis="columns")
        right = [name.startswith(label) for name, label in top.items() if not name.startswith("piper1")]
        assert (len(right), case["mean"]) == (20, np.mean(right))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[vary]\nmodel.heads = [8, 7]", "case model.heads=7: model: width"),
        ("[vary]\ntrain.lr = 0.1", "vary.train.lr is 0.1"),
        ("[vary]\ndata.extra = [[], 'nowhere']", "nowhere: no such file"),
        ("metric = 'out_of_fold_accuracy'", "train.folds=5"),
        ("[vary]\nmodel.backbone = ['resnet18', 'resnet81']", "no model resnet81"),
        ("[vary]\ntrain.epochs = [1, 2]", "set this themselves"),
        ("seeds = 1001", "the limit is 1,000"),
    ],
)
def test_a_bad_grid_is_refused_before_any_training(birdclef, data, text, cause):
    Path("grid.toml").write_text(f"recipe = 'paper-2024'\n{text}")
    result = birdclef("grid", "grid.toml", "--data", data.root, "--set", "train.epochs=1")
    assert (result.code, cause in result.err, Path("grid-runs").exists()) == (2, True, False), result.err
