import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kaggle_inputs import mount, run_notebook
from scipy.stats import spearmanr

from kit.data.metrics import macro_auc
from kit.export import quantize
from kit.export.models import model_keys
from kit.plan import gate, planner
from kit.plan.gate import Audition
from kit.runtime.agreement import MIN_AGREEMENT, rank_agreement, split_audio
from kit.ship import builder
from kit.ship.predict import predict_table


def int8_plan(run):
    Path("plan.toml").write_text(f'[[members]]\nrun = {json.dumps(str(run.folder))}\nprecision = "int8"')
    return Path("plan.toml")


@pytest.fixture
def broken_int8(monkeypatch):
    """Weights of three levels, in a cache of their own."""
    monkeypatch.setenv("BIRDCLEF_CACHE", "cache")
    monkeypatch.setattr(quantize, "TOP_LEVEL", 1)


@given(st.integers(0, 99), st.integers(3, 50))
def test_agreement_is_the_mean_of_spearmans_correlations(seed, windows):
    first, second = np.random.default_rng(seed).integers(0, 1000, (2, windows, 4))
    expected = np.mean([spearmanr(first[:, c], second[:, c]).statistic for c in range(4)])
    assert rank_agreement(first, second) == pytest.approx(expected)


@pytest.mark.parametrize("broken", [np.zeros((5, 2)), np.full((5, 2), np.nan)])
def test_scores_without_a_ranking_agree_with_nothing(broken):
    assert rank_agreement(np.arange(10.0).reshape(5, 2), broken) == 0


@pytest.mark.parametrize("separation", [0.5, 1.4, 3])
def test_noise_that_just_passes_costs_less_than_the_allowed_auc(separation):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((5000, 100)) < 0.02)
    scores = separation * truth + rng.standard_normal(truth.shape)
    noisy = scores + 0.135 * rng.standard_normal(truth.shape)
    assert rank_agreement(scores.to_numpy(), noisy.to_numpy()) == pytest.approx(MIN_AGREEMENT, abs=0.001)
    assert 0 < macro_auc(truth, scores) - macro_auc(truth, noisy) < gate.MAX_AUC_LOSS


@pytest.mark.parametrize(
    ("agreement", "losses", "fault"),
    [
        (0.995, [], None),
        (0.985, [0, 0], "ranking"),
        (0.995, [0.004, 0.005, 0.006], "loses 0.0050"),
        (0.995, [0.05, -0.04, 0.005], None),
        (0.995, [0.002, 0.002, 0.002], None),
    ],
)
def test_labels_refuse_only_a_loss_beyond_the_allowance_and_their_noise(agreement, losses, fault):
    found = Audition(agreement=agreement, speed_up=2, auc_losses=losses).fault
    assert fault in found if fault else found is None


def test_calibration_and_the_gate_hear_different_files_and_no_test_audio(data):
    calibration, others = data.int8_audio
    assert not set(calibration) & set(others)
    assert not {*calibration, *others} & set(data.test_soundscapes())
    assert {calibration[0].parent.name, others[0].parent.name} == {"unlabeled_soundscapes"}


def test_many_soundscapes_are_sampled_from_end_to_end(tmp_path):
    for number in range(480):
        (tmp_path / f"{number:03}.ogg").touch()
    calibration, others = split_audio(tmp_path, {"soundscapes": ["absent", "."], "audio": "."})
    assert [int(path.stem) for path in calibration] == list(range(0, 480, 20))
    assert [int(path.stem) for path in others] == list(range(10, 480, 20))


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_sound_model_passes_with_or_without_labels(run, own_data, has_labels):
    if not has_labels:
        (own_data.root / "train_soundscape_labels.csv").unlink()
    (audition,) = gate.pass_gate(run, own_data)
    assert MIN_AGREEMENT < audition.agreement <= 1
    assert len(audition.auc_losses) == (6 if has_labels else 0)


@pytest.mark.parametrize(("speed_up", "precision"), [(1.5, "int8"), (1.0, "f32")])
def test_the_default_plan_takes_int8_only_when_it_is_faster(birdclef, run, data, monkeypatch, speed_up, precision):
    (audition,) = gate.pass_gate(run, data)
    monkeypatch.setattr(planner, "pass_gate", lambda *_: [audition.model_copy(update={"speed_up": speed_up})])
    assert birdclef("plan", run.folder, "--data", data.root, "--json").json["members"][0]["precision"] == precision


def test_a_damaged_model_stays_in_float32_even_if_the_plan_is_edited(birdclef, broken_int8, run, data):
    result = birdclef("plan", run.folder, "--data", data.root, "--json")
    assert (result.json["members"][0]["precision"], "ranking" in result.err) == ("f32", True)
    result = birdclef("build", int8_plan(run), "--data", data.root)
    assert (result.code, 'precision to "f32"' in result.err, Path("build").exists()) == (1, True, False)


def test_a_backbone_that_nncf_cannot_take_stays_in_float32(broken_int8, run, data, monkeypatch):
    monkeypatch.setattr(quantize, "quantize", lambda *_: 1 / 0)
    assert planner.fastest_safe_precision(run, data) == "f32"


def test_too_little_audio_means_float32(run, own_data):
    shutil.rmtree(own_data.root / "train_audio")
    assert planner.fastest_safe_precision(run, own_data) == "f32"


def test_other_audio_means_another_calibration(run, data, own_data):
    assert model_keys(run, own_data, "int8") == model_keys(run, data, "int8")
    own_data.int8_audio[0][0].write_bytes(own_data.int8_audio[1][0].read_bytes())
    assert model_keys(run, own_data, "int8") != model_keys(run, data, "int8")


def test_an_int8_build_scores_as_float32_does_and_its_commit_run_checks_that(tmp_path, build, run, data):
    int8 = builder.make_build(int8_plan(run), data, Path("build"))
    quantized, original = (predict_table(each, data.test_soundscapes())[0] for each in (int8, build))
    assert 0 < (quantized - original).abs().max(axis=None) < 0.05
    mount(tmp_path, data.root, int8.dataset, hidden=False)
    process = run_notebook(tmp_path, int8.notebook.read_text(encoding="utf-8"))
    assert process.returncode == 0, process.stderr
    logged = float(process.stdout.partition("agrees with float32 to ")[2].split()[0])
    assert logged == pytest.approx(gate.pass_gate(run, data)[0].agreement, abs=0.002)


def test_the_commit_run_fails_where_int8_disagrees(tmp_path, broken_int8, run, data, monkeypatch):
    monkeypatch.setattr(builder, "pass_gate", lambda *_: [])  # as if it had passed on the user's CPU
    int8 = builder.make_build(int8_plan(run), data, Path("build"), wheels=False)
    mount(tmp_path, data.root, int8.dataset, hidden=False)
    process = run_notebook(tmp_path, int8.notebook.read_text(encoding="utf-8"))
    assert (process.returncode, "--precision f32" in process.stderr) == (1, True)
    assert not (tmp_path / "working" / "submission.csv").exists()
