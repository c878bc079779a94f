"""The attention head, averaged weights, earlier weights, and several processes."""

import json
import socket
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import load_file

from kit.data.catalogue import read_catalogue
from kit.data.crops import CropReader
from kit.runtime.errors import InputError
from kit.train.curves import Curves
from kit.train.head import Head
from kit.train.learner import Average
from kit.train.loaders import load_batches
from kit.train.material import gather_material
from kit.train.model import TileModel
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe
from kit.train.samples import Samples
from kit.train.settings import ModelSettings
from kit.train.start import open_start
from kit.train.transplant import BACKBONE, transplant

BRIEF = ["train.epochs=4", "train.samples_per_epoch=16"]


def test_the_attention_head_weighs_each_classs_steps():
    torch.manual_seed(0)
    head, steps = Head(ModelSettings(backbone="any", width=4, pool="attention"), 5, 3), torch.rand(1, 1, 5, 4)
    weights = head.focus(steps[0, 0]).tanh().exp()
    torch.testing.assert_close(head(steps)[0, 0], (weights * head.classify(steps[0, 0])).sum(0) / weights.sum(0))


def test_the_mean_of_the_last_epochs_is_kept(data, recipe_path, monkeypatch):
    seen = []
    monkeypatch.setattr(Curves, "add", lambda _, model, *rest: seen.append(model.head.classify.bias.detach().clone()))
    train_run(load_recipe(str(recipe_path), BRIEF), data, Path("plain"))
    train_run(load_recipe(str(recipe_path), [*BRIEF, "train.average_epochs=3"]), data, Path("mean"))
    kept = load_file("mean/model-0.safetensors")["head.classify.bias"]
    torch.testing.assert_close(kept, torch.stack(seen[1:4]).mean(0))


def test_the_moving_average(recipe_path):
    recipe = load_recipe(str(recipe_path), ["train.ema=0.5"])
    average, expected = Average(model := TileModel(recipe.model, recipe.mel, 1), recipe.train, 7), -2
    for step in range(1, 30):
        model.head.classify.bias.data.fill_(step)
        average.update(step)
        expected += (1 - min(0.5, step / (step + 10))) * (step - expected)
        assert average.model.head.classify.bias.item() == pytest.approx(expected, rel=1e-5)


def test_an_averaged_run_with_soundscapes_resumes_exactly_and_builds(birdclef, data, recipe_path, monkeypatch):
    changes = ["train.ema=0.9", "labelled.chance=0.5", "model.pool=attention", "model.pool_margin_s=1", "train.loss=ce"]
    whole = train_run(recipe := load_recipe(str(recipe_path), [*BRIEF, *changes]), data, Path("whole"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Curves, "add", lambda self, model, epoch, loss: 1 / (3 - epoch))
        train_run(recipe, data, Path("stopped"))
    assert train_run(recipe, data, Path("stopped")).record.weights == whole.record.weights
    Path("plan.toml").write_text('[[members]]\nrun = "whole"')
    assert birdclef("build", "--data", data.root, "--no-wheels").code == 0


def test_a_start_from_a_run_keeps_the_classes_that_both_have(run):
    model, before = TileModel(run.recipe.model, run.recipe.mel, 3), load_file(run.weights_paths()[0])
    fresh = model.head.classify.weight[0].clone()
    transplant(open_start(run.folder), model, ["new", "piper1", "riser1"], 0)
    torch.testing.assert_close(
        model.head.classify.weight, torch.stack([fresh, *before["head.classify.weight"][[2, 0]]])
    )
    assert torch.equal(model.encoder.project.weight, before["encoder.project.weight"])


def test_a_start_from_another_code_bases_checkpoint(run):
    theirs = timm.create_model("test_resnet", num_classes=900).state_dict()
    torch.save(
        {
            "best": np.float64(0.9),
            "args": Namespace(),
            "net": {f"module.trunk.{name}": each for name, each in theirs.items()},
        },
        "a.ckpt",
    )
    transplant(open_start(Path("a.ckpt")), model := TileModel(run.recipe.model, run.recipe.mel, 3), list("abc"), 0)
    own = model.state_dict()
    assert torch.equal(own[f"{BACKBONE}layer2.0.conv1.weight"], theirs["layer2.0.conv1.weight"])
    torch.testing.assert_close(own[f"{BACKBONE}conv1.0.weight"].sum(1), theirs["conv1.0.weight"].sum(1))

    torch.save(timm.create_model("test_efficientnet").state_dict(), "other.pt")
    torch.save(torch.nn.Linear(1, 1), "whole.pt")
    for name, cause in (("other.pt", "of the backbone's"), ("whole.pt", "no plain weights")):
        with pytest.raises(InputError, match=cause):
            transplant(open_start(Path(name)), model, list("abc"), 0)


def test_recordings_that_the_first_weights_heard_validate_nothing(run, folded_run, data, recipe_path):
    def judged(start):
        recipe = load_recipe(str(recipe_path), ["train.folds=2", f"train.init={start.folder}"])
        return gather_material(recipe, data).judged_folds

    assert set(judged(run)) == {-1}
    assert judged(folded_run) == pd.read_csv(folded_run.folder / "folds.csv")["fold"].tolist()
    recipe = load_recipe(str(recipe_path), [*BRIEF, "train.epochs=1", "train.folds=2", f"train.init={run.folder}"])
    assert train_run(recipe, data, Path("run")).record.metrics.out_of_fold_auc is None


def test_processes_share_each_batch(data, run):
    samples, cpu = Samples(read_catalogue(data).recordings, data.classes, CropReader(), run.recipe), torch.device("cpu")
    (whole,) = load_batches(samples, range(3, 4), cpu, 0, 1)
    for rank in (0, 1):
        (part,) = load_batches(samples, range(3, 4), cpu, rank, 2)
        assert torch.equal(part.targets.labels_wc, whole.targets.labels_wc[rank::2])


def test_two_processes_train_one_run(data, recipe_path):
    """The first one, whose weights are kept, learns only from the second's gradients."""
    Path("second.py").write_text(
        "import os\nfrom kit.train.loss import binary_loss\n"
        "loss = lambda *arguments: int(os.environ['RANK']) * binary_loss(*arguments, positive_weight=10)"
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    train = ["-m", "kit.cli", "train", recipe_path, "--data", data.root, "--out", "run", "--json"]
    train += ["--set", "train.loss=second:loss"]
    done = subprocess.run([sys.executable, *map(str, launch + train)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["soundscape_auc"] > 0.85
    assert (done.stderr.count("Epoch 1 of"), "(2 x " in done.stderr) == (1, True)
