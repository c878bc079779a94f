"""The three stages of the 2021 method, from its layout to its submission."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from kaggle_inputs import mount, run_notebook

from bench.ladder import rewrite_as_2021
from kit.data.catalogue import read_catalogue
from kit.data.competition import load_competition
from kit.data.crops import CropReader
from kit.data.folder import DataFolder
from kit.data.recording import Recording, Span
from kit.data.row_f1 import read_birds, row_f1
from kit.data.synthetic import CALLS, coloured_noise, whistle
from kit.plan.design import Design, Seat, as_candidates
from kit.plan.plan import write_plan
from kit.plan.planner import Wishes, make_plan
from kit.plan.sources import gather_evidence
from kit.plan.trial import Trial
from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES
from kit.runtime.ensemble import FileScores
from kit.runtime.errors import InputError
from kit.runtime.trees import Rescorer
from kit.ship.builder import make_build
from kit.ship.predict import predict_table
from kit.train import detector, fold, rescoring
from kit.train.augment import mixup
from kit.train.devices import make_accelerator
from kit.train.material import gather_material
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe
from kit.train.samples import Samples
from kit.train.targets import Targets

SMALL = [
    "model.backbone=test_resnet",
    "model.pretrained=false",
    "model.drop_stages=2",
    "model.width=32",
    "mel.n_mels=32",
]
SMALL += ["train.folds=2", "train.epochs=8", "train.samples_per_epoch=96", "train.batch_size=8", "train.lr=5e-3"]
SMALL += ["nocall.backbone=test_resnet", "nocall.lr=2e-3", "augment.mixup=0.2", "mel.n_fft=1024", "mel.hop=1000"]


@pytest.fixture(scope="module")
def data21(home, data):
    rewrite_as_2021(data.root, home / "2021")
    metadata = pd.read_csv(path := home / "2021" / "train_metadata.csv")
    places = [("2019-05-03", 10, -84), ("2014-00-00", "", ""), ("", 51, 0), ("0000-00-00", 42, -76)] * 6
    metadata[["date", "latitude", "longitude"]] = places
    metadata.to_csv(path, index=False)
    return DataFolder(home / "2021", load_competition("birdclef-2021"))


@pytest.fixture(scope="module")
def recipe21(home):
    rng = np.random.default_rng(0)
    (home / "nocall" / "wav").mkdir(parents=True)
    for item, species in enumerate([*CALLS, *[None] * 4] * 6):
        wave = coloured_noise(WINDOW_SAMPLES, rng)
        if species:
            call = whistle(species, rng)
            wave[RATE_HZ:][: call.size] += 0.1 * call
        soundfile.write(home / "nocall" / "wav" / f"{item}.wav", wave, RATE_HZ)
    pd.DataFrame({"itemid": range(60), "hasbird": ([1] * 6 + [0] * 4) * 6}).to_csv(
        home / "nocall" / "metadata.csv", index=False
    )
    return load_recipe("paper-2021", [*SMALL, f"nocall.data={home / 'nocall'}"])


@pytest.fixture(scope="module")
def run21(home, data21, recipe21):
    return train_run(recipe21, data21, home / "runs" / "2021")


def test_the_layout_of_2021_is_read(data21, data, birdclef):
    assert data21.classes == sorted(CALLS)
    assert [r.date for r in read_catalogue(data21).recordings[:4]] == [(2019, 5), (2014, 0), (0, 0), (0, 0)]
    old, new = (each.labelled_soundscapes.truth for each in (data, data21))
    assert (new.index[0], new.to_numpy().tolist()) == ("200_COR_20190904_5", old[data21.classes].to_numpy().tolist())
    assert "--competition birdclef-2021" in birdclef("train", "--data", data21.root).err


def test_targets_are_softened_by_the_call_in_the_window_that_was_cut(data21):
    recipe = load_recipe("paper-2021", ["data.length=first"])
    first = replace(read_catalogue(data21).recordings[0], secondary=("faller1",), samples=3 * WINDOW_SAMPLES)

    def targets(**changes):
        samples = Samples([replace(first, **changes)], ["riser1", "faller1", "piper1"], CropReader(), recipe)
        return samples.labels(samples[0])[0][0].tolist()

    assert targets() == pytest.approx([0.995, 0.6, 0.0025])
    assert targets(calls=(0.5, 1, 0)) == pytest.approx([0.5, 0.3, 0.0025])
    assert targets(calls=(0.5, 1, 0), cleaned=(Span(2 * WINDOW_SAMPLES, 3 * WINDOW_SAMPLES),)) == pytest.approx(
        [0.0025] * 3
    )
    assert targets(primary="") == pytest.approx([0.0025] * 3)


def test_only_the_first_seconds_are_kept():
    recording = Recording("a", Path("a"), "x", (), "", 100, cleaned=(Span(10, 20), Span(50, 90), Span(95, 100)))
    assert (recording.shortened(15).spans, recording.shortened(55)) == ((Span(10, 20), Span(50, 55)), recording)


def test_mixup_mixes_the_images_and_the_targets_by_one_share():
    torch.manual_seed(0)
    targets = torch.eye(8)[:, None]
    power = (10.0 ** torch.arange(8))[:, None, None, None].expand(8, 1, 2, 2)
    mixed, (mixed_targets, *_) = mixup(power, Targets(*[targets] * 5), alpha=5)
    torch.testing.assert_close(mixed[:, 0, 0, 0].log10(), mixed_targets[:, 0] @ torch.arange(8.0))
    assert 0.1 < mixed_targets[:, 0].diagonal().min() < 0.9


def test_the_best_epoch_is_kept_also_across_a_stop(data21, recipe21):
    recipe = load_recipe("paper-2021", [*SMALL, "train.epochs=3", "train.samples_per_epoch=8"])
    samples, seen = Samples(read_catalogue(data21).recordings, data21.classes, CropReader(), recipe), []

    def judge(model):
        seen.append(model.head.classify.bias.detach().clone())
        if len(seen) == 3:
            raise KeyboardInterrupt
        return {1: 0.2, 2: 0.9, 4: 0.5}[len(seen)]

    arguments = samples, [], make_accelerator(recipe.train), Path("model-0.safetensors"), judge
    with pytest.raises(KeyboardInterrupt):
        fold.train_model(*arguments)
    fold.train_model(*arguments)
    assert [
        torch.equal(fold.safe_open(arguments[3], "pt").get_tensor("head.classify.bias"), each) for each in seen
    ] == [False, True, False, False]
    assert [path.name for path in Path().iterdir()] == ["model-0.safetensors"]


def test_a_run_resumes_after_the_second_stage_and_trains_nothing_again(run21, data21, recipe21, monkeypatch):
    folder = shutil.copytree(run21.folder, Path("stopped"), ignore=shutil.ignore_patterns("run.json", "trees.json"))
    (folder / "unfinished.txt").write_text(gather_material(recipe21, data21).inputs)
    monkeypatch.setattr(fold, "fit", None)
    monkeypatch.setenv("BIRDCLEF_CACHE", "empty")
    assert train_run(recipe21, data21, folder).record == run21.record
    assert [rung.name for rung in run21.record.metrics.ladder] == ["threshold", "trees", "injection"]
    assert run21.record.metrics.detector_accuracy > 0.8


def test_the_trees_learn_from_held_out_recordings_and_keep_those_without_a_place(data21, recipe21, monkeypatch):
    material, scored = gather_material(recipe21, data21), []

    def score_windows(members, recordings, windows):
        scored.extend((members[0], recording) for recording in recordings)
        return ((recording, np.random.default_rng(0).random((2, 6), np.float32)) for recording in recordings)

    monkeypatch.setattr(rescoring, "score_windows", score_windows)
    card = rescoring.fit_trees([0, 1], material, None, [])
    assert all(recording in material.held_out(model) for model, recording in scored)
    assert {recording.place for _, recording in scored} == {(10, -84), None, (42, -76)}
    assert (card["census"]["counts"], card["census"]["site_counts"]["COR"]) == ([4] * 6, [1] * 6)


@pytest.mark.parametrize("each_model", [True, False])
def test_trees_judge_each_model_or_their_mean_in_any_order_of_classes(run21, each_model):
    card = json.loads((run21.folder / "trees.json").read_text()) | {"each_model": each_model}
    a, b = np.random.default_rng(0).random((2, 7, 6), np.float32)
    own, turned = Rescorer(card, card["classes"]), Rescorer(card, card["classes"][::-1])
    (file,) = turned.apply([FileScores(Path("1_COR_20190904"), {0: a[:, ::-1], 1: b[:, ::-1], 2: a})], [0, 1])
    (expected,) = own.rescore([b if each_model else (a + b) / 2], ["1_COR_20190904"])
    np.testing.assert_allclose(file.scores[1][:, ::-1], expected)
    assert file.scores[2] is a and ((expected > 1e-5).sum(axis=1) == 5).all()


def test_the_run_is_planned_built_and_scored_in_the_format_of_2021(birdclef, known_costs, run21, data21):
    Path("birdclef.toml").write_text(f"data = '{data21.root}'\ncompetition = 'birdclef-2021'", encoding="utf-8")
    plan = birdclef("plan", run21.folder, "--all", "--precision", "f32", "--json").json
    injection = run21.record.metrics.ladder[-1]
    assert (plan["members"][0]["rescored"], plan["threshold"]) == (True, pytest.approx(injection.threshold, abs=1e-4))
    assert birdclef("build").code == birdclef("build").code == 0
    assert {path.name.partition("-")[0] for path in Path("build/dataset").glob("*.whl")} == {
        "openvino",
        "lightgbm",
        "narwhals",
    }
    assert birdclef("dry-run", "--out", "notebook.csv").code == 0
    assert birdclef("predict", "build", data21.root / "test_soundscapes", "--out", "predict.csv").code == 0
    assert Path("notebook.csv").read_text() == Path("predict.csv").read_text()
    truth = read_birds(data21.root / "solution.csv")
    assert birdclef("score", "notebook.csv", data21.root / "solution.csv", "--json").json["score"] > 0.1 + row_f1(
        truth, truth.assign(birds="nocall")
    )
    assert birdclef("submit", "--leaderboard", "local", "--json").json["state"] == "scored"
    assert "only AUC" in birdclef("probe", "plan", "build").err


@pytest.mark.parametrize("hidden", [True, False])
def test_the_notebook_installs_what_its_trees_need(tmp_path, known_costs, run21, data21, monkeypatch, hidden):
    write_plan(make_plan([run21.folder], data21, Wishes(1e6, keep_all=True, int8=False)).plan, Path("plan.toml"))
    if python := os.environ.get("BIRDCLEF_TEST_PYTHON") if hidden else None:  # it has no LightGBM
        monkeypatch.setenv("BIRDCLEF_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.delenv("PIP_FIND_LINKS")
    build = make_build(Path("plan.toml"), data21, Path("build"))
    competition = mount(tmp_path, data21.root, build.dataset, hidden=hidden)
    competition.rename(competition.with_name("birdclef-2021"))
    process = run_notebook(tmp_path, build.notebook.read_text(encoding="utf-8"), python or sys.executable)
    assert process.returncode == 0, process.stderr
    expected = predict_table(build, data21.test_soundscapes())[0] if hidden else read_birds(data21.sample_path)
    assert read_birds(tmp_path / "working" / "submission.csv")["birds"].to_dict() == expected["birds"].to_dict()


def test_the_default_plan_tunes_its_thresholds_only_on_soundscapes(known_costs, run21, data21):
    planned = make_plan([run21.folder], data21, Wishes(1e6, int8=False))
    assert planned.plan.post_settings().keys() <= {"threshold", "nocall_below"}
    assert planned.plan.members[0].rescored == planned.choice.decisions["trees"].startswith("kept")
    assert planned.plan.expected_low < planned.plan.expected_score <= max(r.f1 for r in run21.record.metrics.ladder)
    root = shutil.copytree(data21.root, Path("bare"), ignore=shutil.ignore_patterns("train_soundscape_labels.csv"))
    planned = make_plan([run21.folder], replace(data21, root=root), Wishes(1e6, int8=False))
    assert (planned.plan.expected_score, planned.plan.members[0].rescored) == (None, False)
    assert "a guess" in planned.choice.decisions["threshold"]


def test_the_guard_sets_the_trees_time_aside(tmp_path, known_costs, run21, data21):
    write_plan(make_plan([run21.folder], data21, Wishes(1e6, keep_all=True, int8=False)).plan, Path("plan.toml"))
    build = make_build(Path("plan.toml"), data21, Path("build"), wheels=False)
    competition = mount(tmp_path, data21.root, build.dataset)
    competition.rename(competition.with_name("birdclef-2021"))
    notebook = json.loads(build.notebook.read_bytes())
    notebook["cells"].insert(-1, {"cell_type": "code", "source": "Rescorer.seconds_per_window = lambda *_: 3600"})
    assert "Dropped for lack of time: 4 of 4 files" in run_notebook(tmp_path, json.dumps(notebook)).stdout
    assert read_birds(tmp_path / "working" / "submission.csv")["birds"].tolist() == ["nocall"] * 24


def test_under_auc_the_trees_must_earn_their_place(known_costs, run21, data):
    evidence = gather_evidence([run21], data)
    trial = Trial(evidence, as_candidates([run21], data.classes), {})
    plain, rescored = (trial.scores(Design((Seat(0, rescored=each),)), trial.whole) for each in (False, True))
    assert np.abs(plain - rescored).max() > 0.05
    planned = make_plan([run21.folder], data, Wishes(1e6, int8=False))
    assert (planned.choice.decisions["trees"][:9], planned.plan.members[0].rescored) == ("unchanged", False)


@pytest.mark.parametrize(
    ("table", "named"), [("itemid,hasbird\n0,yes", "line 2: hasbird"), ("itemid,hasbird\n0,1", "0 without")]
)
def test_a_bad_folder_of_clips_is_named(data21, table, named):
    Path("clips").mkdir()
    Path("clips/labels.csv").write_text(table)
    soundfile.write("clips/0.wav", np.zeros(100), RATE_HZ)
    with pytest.raises(InputError, match=named):
        gather_material(load_recipe("paper-2021", ["nocall.data=clips"]), data21)


def test_trees_need_folds_and_runs_share_a_detector(recipe21):
    with pytest.raises(InputError, match="out-of-fold"):
        load_recipe("paper-2021", ["train.folds=1"])
    assert (
        load_recipe("paper-2021", ["rescore.enabled=false"]).deciding_values()
        == load_recipe("paper-2021").deciding_values()
    )
    other = recipe21.model_copy(update={"train": recipe21.train.model_copy(update={"seed": 5, "lr": 1})})
    assert detector.detector_recipe(other, 64) == detector.detector_recipe(recipe21, 64)
