"""The examples of docs/extending.md, run as they are printed."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES
from kit.runtime.own_post import OwnFunction
from kit.runtime.tiles import read_tiles
from kit.runtime.waves import WaveSpec
from kit.train.run import open_run

PAGE = Path(__file__).parents[1] / "docs" / "extending.md"
SMALL = ["mel.n_mels=32", "mel.hop=1000", "model.width=32", "train.samples_per_epoch=96", "train.epochs=8"]
SMALL = [f"--set={each}" for each in SMALL]


@pytest.fixture(autouse=True)
def examples(data):
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        Path(name).write_text(text, encoding="utf-8")
    Path("birdclef.toml").write_text(f"data = {str(data.root)!r}", encoding="utf-8")


def plan_with(function, run):
    Path("plan.toml").write_text(f"function = {function!r}\n[[members]]\nrun = {str(run.folder)!r}", encoding="utf-8")


def test_a_backbone_a_loss_and_an_augmentation_train_and_outlive_their_file(birdclef, data):
    assert birdclef("train", "ideas.toml", *SMALL, "--json").json["soundscape_auc"] > 0.8
    Path("ideas.py").unlink()
    Path("plan.toml").write_text('[[members]]\nrun = "runs/ideas"')
    assert birdclef("build", "--no-wheels").code == 0
    assert birdclef("predict", "build", data.root / "train_soundscapes", "--out", "out.csv").code == 0
    np.testing.assert_allclose(
        *(pd.read_csv(name, index_col=0) for name in ("out.csv", "runs/ideas/soundscapes.csv")), atol=1e-3
    )


@pytest.mark.parametrize(
    ("setting", "code", "cause"),
    [
        ("train.loss=hinge", "", "Use bce, focal, ce, soft-auc"),
        ("train.loss=nowhere:f", "", "no such module is installed"),
        ("train.loss=bad:g", "f = 1", "no function or class named g"),
        ("train.loss=bad:f", "def f(a, b, c):\n    return 1 / 0", "ZeroDivisionError in bad.py, line 2"),
        ("train.loss=bad:f", "def f(a, b, c):\n    return b.mean()", "computed from the logits"),
        ("augment.own=bad:f", "def f(a, b):\n    return a", "must return the power and the targets"),
        ("model.backbone=bad:f", "import torch\nf = lambda c: torch.nn.Flatten()", "must return feature maps"),
    ],
)
def test_a_fault_in_the_users_code_is_named(birdclef, setting, code, cause):
    Path("bad.py").write_text(code)
    result = birdclef("train", "ideas.toml", *SMALL, "--set", setting)
    assert (result.code, cause in result.err) == (2, True), result.err


def test_a_torch_module_becomes_a_member(birdclef, data):
    torch.manual_seed(0)
    torch.save((net := runpy.run_path("my_model.py")["Net"]()).state_dict(), "my_model.pt")
    Path("my_classes.txt").write_text("piper1\nelsewhere\nriser1\n")
    assert birdclef("import", "my_model.toml").code == 0
    assert open_run(Path("runs/my_model")).record.classes == ["riser1", "piper1"]
    parts = read_tiles(data.labelled_soundscapes.paths[0], WaveSpec(16_000, 5))[:, 0]
    expected = net(torch.from_numpy(parts)).sigmoid().detach()[:, [2, 0]]
    np.testing.assert_allclose(pd.read_csv("runs/my_model/soundscapes.csv", index_col=0)[:6], expected, atol=1e-3)


SEVERAL_OUTPUTS = """
import torch

class Net(torch.nn.Module):
    def forward(self, audio):
        assert not audio.isnan().any()
        loudness = 20 * audio.abs().mean(1, keepdim=True)
        extras = {"mean": loudness - 9, "unused": None, "samples": audio.shape[1], "hidden": (audio[:, :3], -loudness)}
        return extras | {"output": torch.cat([loudness - 2, -loudness], 1)}
"""


def test_a_module_may_assert_and_name_its_outputs_as_torch_names_its_nodes(birdclef, data):
    Path("several.py").write_text(SEVERAL_OUTPUTS)
    Path("my_classes.txt").write_text("riser1\npiper1\n")
    card = Path("my_model.toml").read_text().replace("my_model:load", "several:Net")
    Path("unnamed.toml").write_text(card)
    Path("named.toml").write_text(card + 'scores = "output"')
    assert "outputs: 'mean' [1,1], 1 [1,3], 2 [1,1], 'output' [1,2]." in birdclef("import", "unnamed.toml").err
    assert birdclef("import", "named.toml").code == 0
    parts = read_tiles(data.labelled_soundscapes.paths[0], WaveSpec(16_000, 5))[:, 0]
    expected = runpy.run_path("several.py")["Net"]()(torch.from_numpy(parts))["output"].sigmoid()
    np.testing.assert_allclose(pd.read_csv("runs/named/soundscapes.csv", index_col=0)[:6], expected, atol=1e-3)


def test_a_module_whose_branch_goes_both_ways_is_refused(birdclef, own_data):
    """The first window of each file is as loud as the audio that the module is converted on."""
    loud_t = np.random.default_rng(0).uniform(-0.5, 0.5, WINDOW_SAMPLES)
    for path in own_data.other_audio(3):
        path.unlink()
        soundfile.write(path, np.concatenate([loud_t, loud_t / 100]), RATE_HZ)
    branch = "lambda self, audio: audio[:, :2] + (3 if audio.max() > 0.1 else -3)"
    Path("forked.py").write_text(f"import torch\nclass Net(torch.nn.Module):\n    forward = {branch}")
    Path("my_classes.txt").write_text("riser1\npiper1\n")
    Path("forked.toml").write_text(Path("my_model.toml").read_text().replace("my_model:load", "forked:Net"))
    assert "Remove any branch" in birdclef("import", "forked.toml", "--data", own_data.root).err


UNCONVERTIBLE = """
import torch

class Backbone(torch.nn.Conv2d):
    def __init__(self, channels):
        super().__init__(channels, 4, 8, 8)

    def forward(self, images):
        return super().forward(images.abs().lgamma().tanh())
"""


def test_a_backbone_that_openvino_cannot_convert_is_named(birdclef):
    Path("odd.py").write_text(UNCONVERTIBLE)
    birdclef("train", "ideas.toml", *SMALL, "--set=train.epochs=1", "--set=model.backbone=odd:Backbone")
    result = birdclef("plan", "runs/ideas")
    assert (result.code, "safetensors: OpenVINO cannot convert" in result.err, "lgamma" in result.err) == (
        2,
        True,
        True,
    )


def test_the_notebook_runs_a_plans_function(birdclef, run, build, data):
    plan_with("last_step:lift_repeated", run)
    assert birdclef("dry-run", "--out", "out.csv").code == 0
    birdclef("predict", build.folder, data.test_soundscapes()[0], "--out", "plain.csv")
    plain = pd.read_csv("plain.csv", index_col=0).to_numpy()
    expected = runpy.run_path("last_step.py")["lift_repeated"](plain, data.classes, "")
    np.testing.assert_allclose(pd.read_csv("out.csv", index_col=0)[:6], expected, atol=1e-3)


def test_compare_runs_it_too(birdclef, run):
    Path("upside_down.py").write_text("def f(scores, classes, name):\n    return 1 - scores")
    plan_with("upside_down:f", run)
    assert sum(birdclef("compare", "plan.toml", run.folder, "--json").json["scores"]) == pytest.approx(1)


def test_a_function_that_fails_on_one_file_fails_the_dry_run_but_not_the_submission(birdclef, run, data):
    Path("late.py").write_text("def f(scores, classes, name):\n    return scores * 0 + 1 / (int(name[-1]) - 2)")
    plan_with("late:f", run)
    result = birdclef("dry-run", "--out", "out.csv")
    assert (result.code, "failed on soundscape_102 (ZeroDivisionError in late.py, line 2" in result.err) == (1, True)
    assert birdclef("score", "out.csv", data.root / "solution.csv", "--json").json["score"] > 0.8


@pytest.mark.parametrize("module", ["torch", "compression.zstd"])
def test_a_function_that_kaggle_could_not_import_is_refused(birdclef, run, module):
    Path("needy.py").write_text(f"import {module}\nf = max")
    plan_with("needy:f", run)
    assert f"imports {module}" in birdclef("build").err


def test_a_functions_annotations_stay_text_under_any_python():
    function = OwnFunction("hinted:f", "def f(scores: Undefined, classes, name):\n    return scores").function
    assert function.__annotations__ == {"scores": "Undefined"}


def test_a_function_with_syntax_newer_than_kaggles_python_is_refused(birdclef, run):
    Path("new.py").write_text("def f(scores, classes, name):\n    t'{name}'\n    return scores")
    plan_with("new:f", run)
    result = birdclef("build", "--no-wheels")
    assert (result.code, "new.py, line 2" in result.err, "for Python 3.12" in result.err) == (2, True, True), result.err
