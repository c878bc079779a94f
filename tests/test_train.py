import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from kit.data.catalogue import read_catalogue
from kit.data.documents import fingerprint, write_text
from kit.data.folds import assign_folds
from kit.runtime.errors import InputError
from kit.train import pipeline
from kit.train.checkpoint import save_tensors
from kit.train.curves import Curves
from kit.train.material import gather_material
from kit.train.model import TileModel
from kit.train.recipe import load_recipe
from kit.train.run import open_run
from kit.train.unfinished import training_in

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
    for kind in ("no", "bf16"):  # in one process, as in a grid
        assert (
            birdclef(
                "train", recipe_path, "--data", data.root, "--out", kind, *BRIEF, f"--set=train.mixed_precision={kind}"
            ).code
            == 0
        )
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
        "kit.train.fold.fit", lambda _, samples, *rest: seen.append({r.filename for r in samples.recordings})
    )
    pipeline.train_run(load_recipe(str(recipe_path), ["train.folds=2"]), data, Path("run"))
    folds = pd.read_csv("run/folds.csv", index_col=0)["fold"]
    assert seen == [set(folds.index[folds != fold]) for fold in (0, 1)]
    assert set(pd.read_csv("run/out_of_fold.csv")["filename"]) == set(folds.index)


def test_a_run_that_was_begun_before_folds_knew_duplicates_resumes_with_its_own(own_data, recipe_path):
    shutil.copy(own_data.root / "train_audio/riser1/clip0.ogg", own_data.root / "train_audio/piper1/clip1.ogg")
    recipe = load_recipe(str(recipe_path), ["train.folds=3", "train.epochs=1", "train.samples_per_epoch=8"])
    recordings = read_catalogue(own_data).recordings
    folds = assign_folds(recordings, 3).tolist()
    assert folds != gather_material(recipe, own_data).folds
    rows = [(r.filename, r.primary, r.secondary, r.samples, 1.0, f) for r, f in zip(recordings, folds, strict=True)]
    write_text(Path("run/unfinished.txt"), fingerprint(recipe.deciding_values(), own_data.classes, rows))
    save_tensors(Path("run/model-0.safetensors"), TileModel(recipe.model, recipe.mel, 6).state_dict())
    pipeline.train_run(recipe, own_data, Path("run"))
    assert pd.read_csv("run/folds.csv")["fold"].tolist() == folds


def test_the_papers_method_learns_and_resumes_exactly(data, monkeypatch):
    small = ["model.backbone=test_resnet", "model.pretrained=false", "model.drop_stages=2", "model.width=32"]
    small += ["mel.n_mels=32", "mel.hop=1000", "augment.mask_mels=8", "train.l1=1e-6", "train.lr=5e-3"]
    small += ["model.context=0", "model.foreground=true"]  # or so small a model learns too slowly from scratch
    recipe = load_recipe("paper-2024", [*small, "train.batch_size=8", "train.epochs=12", "train.samples_per_epoch=160"])
    assert pipeline.train_run(recipe, data, Path("long")).record.metrics.soundscape_auc > 0.9

    recipe = load_recipe("paper-2024", [*small, "train.batch_size=8", "train.epochs=4", "train.samples_per_epoch=24"])
    whole = pipeline.train_run(recipe, data, Path("whole"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Curves, "add", lambda self, model, epoch, loss: 1 / (3 - epoch))
        pipeline.train_run(recipe, data, Path("stopped"))
    assert pipeline.train_run(recipe, data, Path("stopped")).record.weights == whole.record.weights


def test_loader_processes_change_nothing(data, recipe_path, monkeypatch):
    recipe = load_recipe(str(recipe_path), ["train.epochs=2", "train.samples_per_epoch=16", "data.length=sum"])
    alone = pipeline.train_run(recipe, data, Path("alone"))
    monkeypatch.setattr("kit.train.loaders.count_loaders", lambda *arguments: 2)
    assert pipeline.train_run(recipe, data, Path("helped")).record.weights == alone.record.weights
