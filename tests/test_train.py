import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kit.data.crops import CropReader
from kit.data.metadata import read_catalogue
from kit.runtime.errors import InputError
from kit.train import pipeline
from kit.train.recipe import load_recipe
from kit.train.run import open_run, training_in
from kit.train.samples import Samples

BRIEF = ["--set", "train.epochs=1", "--set", "train.samples_per_epoch=8"]


def test_training_learns_the_synthetic_calls(run):
    assert run.record.metrics.soundscape_auc > 0.85
    assert open_run(run.folder) == run
    assert load_recipe(str(run.folder / "recipe.toml")) == run.record.recipe


def test_a_killed_run_resumes_to_the_same_weights(birdclef, run, data, recipe_path):
    command = ["train", recipe_path, "--data", data.root, "--out", "run"]
    with subprocess.Popen([Path(sys.executable).with_name("birdclef"), *command]) as process:
        while not Path("run/checkpoint-0.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert "not finished" in birdclef("plan", "run", "--data", data.root).err
    assert "another recipe" in birdclef(*command, "--set", "train.lr=0.1").err
    assert "Resuming at step" in birdclef(*command, "--set", "data.cache_mb=500").err
    assert open_run(Path("run")).record.weights == run.record.weights
    assert not list(Path("run").glob("checkpoint*"))


def test_the_seed_decides_the_weights(birdclef, data, recipe_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        birdclef("train", recipe_path, "--data", data.root, "--out", name, *BRIEF, "--set", f"train.seed={seed}")
    a, b, c = (open_run(Path(name)).record.weights for name in "abc")
    assert a == b != c


def test_a_finished_run_and_other_folders_are_left_alone(birdclef, run, data, recipe_path):
    for folder, cause in ((run.folder, "finished run"), (data.root, "not a run")):
        before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
        result = birdclef("train", recipe_path, "--data", data.root, "--out", folder)
        assert (result.code, cause in result.err) == (2, True)
        assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_two_processes_cannot_train_in_one_folder(run):
    with training_in(Path("run"), run.record.recipe, "x"), pytest.raises(InputError, match="another process"):
        training_in(Path("run"), run.record.recipe, "x").__enter__()


def test_a_failed_start_does_not_block_the_folder(birdclef, data, recipe_path):
    command = ["train", recipe_path, "--data", data.root, "--out", "run", *BRIEF]
    assert birdclef(*command, "--set", "model.backbone=nonesuch").code == 2
    assert birdclef(*command).code == 0


def test_a_bad_recording_is_named_and_skipped(birdclef, own_data, recipe_path):
    (own_data.root / "train_audio/riser1/clip0.ogg").write_text("broken")
    result = birdclef("train", recipe_path, "--data", own_data.root, "--out", "run", *BRIEF)
    assert result.code == 0
    assert "clip0.ogg" in result.err


def test_each_fold_trains_without_the_recordings_that_it_scores(data, recipe_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        pipeline, "fit", lambda _, samples, *rest: seen.append({r.filename for r in samples.recordings})
    )
    pipeline.train_run(load_recipe(str(recipe_path), ["train.folds=2"]), data, Path("run"))
    folds = pd.read_csv("run/folds.csv", index_col=0)["fold"]
    assert seen == [set(folds.index[folds != fold]) for fold in (0, 1)]
    assert set(pd.read_csv("run/out_of_fold.csv")["filename"]) == set(folds.index)


def test_samples_label_each_tile_with_what_it_holds(data, recipe_path):
    recipe = load_recipe(str(recipe_path), ["augment.mix=[]", "augment.splice=1"])
    recordings = [found for found in read_catalogue(data).recordings if found.primary in ("hooter1", "ticker1")]
    samples = Samples(recordings, ["hooter1", "ticker1"], CropReader(recordings, recipe.mel, 0), recipe, 0)
    power, targets = (np.concatenate(parts) for parts in zip(*(samples[index] for index in range(30)), strict=True))
    peak_over_noise = power.max(axis=2) / np.median(power, axis=2)
    is_high_pitched = peak_over_noise.argmax(axis=1) > 12
    assert (targets.sum(axis=1) == 1).all()
    assert (is_high_pitched == targets[:, 1]).mean() > 0.9  # a crop can miss its call
    assert (targets[::3] != targets[2::3]).any()
