import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from kaggle_inputs import mount, run_notebook
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from kit.data.folder import DataFolder
from kit.data.metrics import macro_auc
from kit.export import quantize
from kit.export.models import model_keys
from kit.plan import gate, tariff
from kit.plan.cost import ModelCost, Timings
from kit.plan.gate import Audition
from kit.runtime.agreement import MAX_AUC_LOSS, estimate_auc_loss, split_audio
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


@given(st.integers(0, 99), st.integers(20, 400), st.sampled_from([0.1, 0.5, 3]))
def test_the_estimate_is_the_worse_of_spearman_and_the_auc_of_the_top_windows(seed, windows, noise):
    original, error = np.random.default_rng(seed).standard_normal((2, 4, windows))
    pairs = list(zip(original, original + noise * error * (np.abs(original) if seed % 2 else 1), strict=True))
    top = max(3, -(-windows // 50))
    spearman = np.mean([spearmanr(*pair).statistic for pair in pairs])
    top_auc = np.mean([roc_auc_score(before >= np.sort(before)[-top], after) for before, after in pairs])
    estimate = estimate_auc_loss(*np.array(pairs).transpose(1, 2, 0))
    assert estimate == pytest.approx(max(0.3 * (1 - spearman), 1 - top_auc))


@pytest.mark.parametrize("broken", [np.zeros((5, 2)), np.full((5, 2), np.nan)])
def test_scores_without_a_ranking_fail(broken):
    assert estimate_auc_loss(np.arange(10.0).reshape(5, 2), broken) >= 0.3


def test_losing_each_classs_one_loud_call_fails_though_all_else_agrees():
    original = np.random.default_rng(0).standard_normal((384, 50))
    assert estimate_auc_loss(original, np.where(original == original.max(0), 0, original)) > 10 * MAX_AUC_LOSS


@pytest.mark.parametrize("separation", [0.5, 1.4, 3])
def test_noise_that_just_passes_costs_less_than_the_allowed_auc(separation):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((5000, 100)) < 0.02)
    scores = separation * truth + rng.standard_normal(truth.shape)
    noisy = scores + 0.13 * rng.standard_normal(truth.shape)
    estimate = estimate_auc_loss(scores.to_numpy(), noisy.to_numpy())
    assert 0 < macro_auc(truth, scores) - macro_auc(truth, noisy) < estimate < MAX_AUC_LOSS
    assert estimate > 0.8 * MAX_AUC_LOSS


@pytest.mark.parametrize(
    ("estimate", "losses", "fault"),
    [
        (0.002, [], None),
        (0.004, [0, 0], "ranking"),
        (0.002, [0.004, 0.005, 0.006], "loses 0.0050"),
        (0.002, [0.05, -0.04, 0.005], None),
        (0.002, [0.002, 0.002, 0.002], None),
    ],
)
def test_labels_refuse_only_a_loss_beyond_the_allowance_and_their_noise(estimate, losses, fault):
    found = Audition(estimated_loss=estimate, labelled_losses=losses).fault
    assert fault in found if fault else found is None


def test_calibration_and_the_gate_hear_different_files_and_no_test_audio(data):
    calibration, others = data.int8_audio
    assert not set(calibration) & set(others)
    assert not {*calibration, *others} & set(data.test_soundscapes())
    assert {calibration[0].parent.name, others[0].parent.name} == {"unlabeled_soundscapes"}


def test_many_soundscapes_are_sampled_from_end_to_end(tmp_path):
    for number in range(480):
        soundfile.write(tmp_path / f"{number:03}.wav", np.ones(9) / 2, 32_000)
    calibration, others = split_audio(tmp_path, {"soundscapes": ["absent", "."], "audio": "."})
    assert [int(path.stem) for path in calibration] == list(range(0, 480, 20))
    assert [int(path.stem) for path in others] == list(range(10, 480, 20))


def test_damaged_missing_and_silent_soundscapes_are_passed_over(own_data):
    folder = own_data.root / "unlabeled_soundscapes"
    for number in range(4):
        (folder / f"junk{number}.ogg").write_text("junk")
        (folder / f"gone{number}.ogg").symlink_to("nowhere")
        soundfile.write(folder / f"silent{number}.wav", np.zeros(100), 32_000)
    for path in folder.glob("soundscape_*"):
        path.unlink()
    paths = [*own_data.int8_audio[0], *own_data.int8_audio[1], *own_data.other_audio(3)]
    assert {path.parent.parent.name for path in paths} == {"train_audio"}


@pytest.mark.parametrize(("labels", "judged"), [("as they are", 6), ("absent", 0), ("damaged", 0)])
def test_a_sound_model_passes_with_or_without_labels(run, own_data, labels, judged):
    path = own_data.root / "train_soundscape_labels.csv"
    if labels != "as they are":
        path.unlink() if labels == "absent" else path.write_text("row_id,birds\nnonesuch_5,riser1")
    (audition,) = gate.pass_gate(run, own_data)
    assert 0 < audition.estimated_loss < MAX_AUC_LOSS
    assert len(audition.labelled_losses) == judged


@pytest.mark.parametrize(("int8_s", "precision"), [(0.006, "int8"), (0.0098, "f32")])
def test_the_default_plan_takes_int8_only_when_it_is_faster(birdclef, run, data, monkeypatch, int8_s, precision):
    def measure(models, *_):
        times = [int8_s if model.name in model_keys(run, data, "int8") else 0.01 for model in models]
        costs = [ModelCost(load_s=0, decoding_s=0, spectrogram_s=0, network_s=time) for time in times]
        return Timings(speed={"gflops": 1, "spectrograms_per_s": 1}, models=costs)

    monkeypatch.setattr(tariff, "measure", measure)
    monkeypatch.setattr(tariff, "cache_folder", Path)
    plan = birdclef("plan", run.folder, "--data", data.root, "--json").json
    assert plan["members"][0]["precision"] == precision
    assert plan["projected_seconds"] == pytest.approx(1100 * 48 * (int8_s if precision == "int8" else 0.01))


def test_a_damaged_model_stays_in_float32_even_if_the_plan_is_edited(birdclef, broken_int8, run, data, monkeypatch):
    monkeypatch.setattr(tariff, "MIN_SPEED_UP", 0)
    result = birdclef("plan", run.folder, "--data", data.root, "--json")
    assert (result.json["members"][0]["precision"], "ranking" in result.err) == ("f32", True)
    result = birdclef("build", int8_plan(run), "--data", data.root)
    assert (result.code, 'precision to "f32"' in result.err, Path("build").exists()) == (1, True, False)


def test_a_backbone_that_nncf_cannot_take_stays_in_float32(broken_int8, run, data, monkeypatch):
    monkeypatch.setattr(quantize, "quantize", lambda *_: 1 / 0)
    assert tariff.Tariff([run], data, int8=True).precisions == ["f32"]


def test_too_little_audio_means_float32(run, own_data):
    shutil.rmtree(own_data.root / "train_audio")
    assert tariff.Tariff([run], own_data, int8=True).precisions == ["f32"]


def test_other_audio_means_another_calibration_but_no_stale_build(run, data, own_data):
    made = builder.make_build(int8_plan(run), own_data, Path("build"), wheels=False)
    assert made.record.members[0].model == model_keys(run, data, "int8")[0]
    path = own_data.int8_audio[0][0]
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    changed = DataFolder(own_data.root, own_data.competition)
    assert model_keys(run, changed, "int8") != model_keys(run, data, "int8")
    assert builder.fresh_build(Path("plan.toml"), changed, Path("build"), wheels=False) == made
    Path("plan.toml").write_text(Path("plan.toml").read_text().replace("int8", "f32"))
    assert builder.fresh_build(Path("plan.toml"), changed, Path("build"), wheels=False) != made


def test_an_int8_build_scores_as_float32_does_and_its_commit_run_checks_that(tmp_path, build, run, data):
    int8 = builder.make_build(int8_plan(run), data, Path("build"))
    quantized, original = (predict_table(each, data.test_soundscapes())[0] for each in (int8, build))
    assert 0 < (quantized - original).abs().mean(axis=None) < 0.01
    mount(tmp_path, data.root, int8.dataset, hidden=False)
    process = run_notebook(tmp_path, int8.notebook.read_text(encoding="utf-8"))
    assert process.returncode == 0, process.stderr
    logged = float(process.stdout.partition("loses an estimated ")[2].split()[0])
    assert logged == pytest.approx(gate.pass_gate(run, data)[0].estimated_loss, abs=0.0005)


def test_the_commit_run_fails_where_int8_disagrees(tmp_path, broken_int8, run, data, monkeypatch):
    monkeypatch.setattr(builder, "pass_gate", lambda *_: [])  # as if it had passed on the user's CPU
    int8 = builder.make_build(int8_plan(run), data, Path("build"), wheels=False)
    mount(tmp_path, data.root, int8.dataset, hidden=False)
    process = run_notebook(tmp_path, int8.notebook.read_text(encoding="utf-8"))
    assert (process.returncode, "--precision f32" in process.stderr) == (1, True)
    assert not (tmp_path / "working" / "submission.csv").exists()
