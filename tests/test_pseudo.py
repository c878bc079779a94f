"""Pseudo-labels and distillation."""

import json
import runpy
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from kit.data import window_cache
from kit.data.crops import CropReader
from kit.data.resources import SHIPPED
from kit.data.soft_labels import read_labels, write_labels
from kit.plan import pseudo_label as teaching
from kit.runtime.errors import InputError
from kit.runtime.tiles import read_tiles
from kit.ship.predict import predict_table
from kit.train.augment import Augmenter
from kit.train.loss import make_label_loss
from kit.train.material import gather_material
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe
from kit.train.samples import Samples
from kit.train.settings import PseudoSettings, TrainSettings
from kit.train.windows import sharpen, understate

FIRST, SECOND = (f"unlabeled_soundscapes/soundscape_{number}.ogg" for number in (300, 301))
STILL = ["augment.stretch=0", "augment.shift_mels=0", "train.positive_weight=1", "pseudo.chance=1"]
STILL += ["pseudo.alone=0", "pseudo.power=1"]


@pytest.fixture(scope="module")
def labels(home, data, build):
    return teaching.pseudo_label(home / "plan.toml", data, home / "labels", with_recordings=True).labels


def made_up(data, classes=None, **scores):
    """Labels whose windows all differ, unless `first` and `second` are given."""
    rising = np.linspace(0.1, 0.9, 36).reshape(6, 6)[:, : len(classes := classes or data.classes)]
    files = {FIRST: scores.get("first", rising), SECOND: scores.get("second", rising / 2)}
    write_labels(Path("labels"), {name: logit(each).astype(np.float16) for name, each in files.items()}, classes, [])
    return files


def samples_of(data, recipe_path, *changes):
    material = gather_material(recipe := load_recipe(str(recipe_path), [*STILL, *changes]), data)
    lessons, recordings = material.lessons, material.recordings
    return Samples(recordings, data.classes, CropReader(), recipe, 0, (), lessons.windows, lessons.teachers(recordings))


def test_the_labels_are_the_plans_scores(labels, build, data):
    stored = read_labels(labels, data).logits
    assert len(stored) == 2 + 24
    expected = predict_table(build, [data.root / SECOND])[0]
    np.testing.assert_allclose(expit(stored[SECOND].astype(float)), expected, rtol=0.01)


def test_a_gpu_gives_the_same_labels(labels, run, data, monkeypatch):
    """Through torch, with the CPU in the GPU's place."""
    monkeypatch.setenv("BIRDCLEF_CACHE", "empty")
    monkeypatch.setattr(teaching, "gpu", lambda: "cpu")
    teaching.pseudo_label(run.folder, data, Path("labels"))
    assert not Path("empty/models").exists()
    np.testing.assert_allclose(*(read_labels(each, data).logits[FIRST] for each in (Path("labels"), labels)), atol=0.02)


def test_labelling_resumes_and_appears_whole(birdclef, build, home, own_data, monkeypatch):
    command, score_files = ["pseudo-label", home / "plan.toml", "--data", own_data.root], window_cache.score_files

    def stopped(paths, members):
        yield from score_files(paths[:1], members)
        raise OSError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(window_cache, "score_files", stopped)
        assert (birdclef(*command).code, Path("labels").exists()) == (1, False)
    (own_data.root / "unlabeled_soundscapes/broken.ogg").write_text("no audio")
    result = birdclef(*command, "--json")
    assert ("2 of 3 files to go" in result.err, "broken.ogg" in result.err) == (True, True)
    assert (result.json["soundscapes"], result.json["windows"]) == (2, 12)
    assert "other than labels" in birdclef(*command, "--out", own_data.root).err


def test_a_function_whose_scores_are_no_chances_makes_no_labels(birdclef, run, data):
    Path("logs.py").write_text("import numpy\nf = lambda scores, *rest: numpy.log(scores)")
    Path("plan.toml").write_text(f"function = 'logs:f'\n[[members]]\nrun = {str(run.folder)!r}", encoding="utf-8")
    assert "outside 0 to 1" in birdclef("pseudo-label", "--data", data.root).err


def test_test_and_validation_files_never_get_in(build, home, own_data, recipe_path):
    test, validation = own_data.test_soundscapes()[0], own_data.labelled_soundscapes.paths[0]
    copies = [
        shutil.copy(each, own_data.root / f"unlabeled_soundscapes/{n}.ogg") for n, each in enumerate([test, validation])
    ]
    teaching.pseudo_label(home / "plan.toml", own_data, Path("labels"))
    stored = read_labels(Path("labels"), own_data).logits
    assert stored.keys() == {FIRST, SECOND}
    smuggled = dict.fromkeys(map(own_data.name_of, [test, validation, *copies]), stored[FIRST])
    write_labels(Path("labels"), smuggled | {FIRST: stored[FIRST]}, own_data.classes, [])
    samples = samples_of(own_data, recipe_path, "pseudo.labels=labels")
    assert [file.filename for file in samples.soundscapes[0].files] == [FIRST]


def test_each_tile_has_its_own_windows_audio_and_label(data, recipe_path):
    scores, samples = made_up(data), samples_of(data, recipe_path, "pseudo.labels=labels", "pseudo.alone=1")
    for index in range(8):
        (layer,), mel = samples[index], samples.recipe.mel
        power, targets = Augmenter(samples.recipe, [], torch.device("cpu"))(samples.collate([[layer]]))
        windows = slice(first := layer.clip.first // mel.window_frames, first + 3)
        np.testing.assert_allclose(targets.labels_wc[0], scores[layer.recording.filename][windows], atol=2e-3)
        ratio = power[0].numpy() / read_tiles(layer.recording.path, mel)[windows]
        assert ratio.std() < 0.01 * ratio.mean()


def test_mixing_unites_labels_and_masks_what_the_teacher_does_not_know(data, recipe_path):
    made_up(data, data.classes[:2], first=np.full((6, 2), 0.25), second=np.full((6, 2), 0.25))
    samples = samples_of(data, recipe_path, "pseudo.labels=labels", "model.context=0")
    for index in range(12):
        _, clip = layers = samples[index]
        is_own, targets = np.equal(data.classes, clip.recording.primary), samples.labels(layers)
        np.testing.assert_allclose(targets.labels_wc[0], np.maximum(is_own, [0.25, 0.25, 0, 0, 0, 0]), atol=1e-3)
        assert targets.weights_wc[0].tolist() == np.maximum(is_own, [1, 1, 0, 0, 0, 0]).tolist()


def test_sampling_follows_confidence_and_the_threshold(data, recipe_path):
    first = np.full((6, 6), 0.6)
    first[:2] = 0.1
    made_up(data, first=first, second=np.full((6, 6), 0.3))
    rng = np.random.default_rng(0)

    def draws(*changes):
        (windows,) = samples_of(data, recipe_path, "pseudo.labels=labels", *changes).soundscapes
        return Counter(windows.draw(rng) for _ in range(3000))

    for sampling, share in (("confidence", 2 / 3), ("even", 1 / 2)):
        of_first = sum(count for (file, _), count in draws(f"pseudo.sampling={sampling}").items() if file == 0)
        assert of_first / 3000 == pytest.approx(share, abs=0.03)
    assert draws("pseudo.least_top=0.5").keys() == {(0, window) for window in range(2, 6)}
    with pytest.raises(InputError, match=r"Lower pseudo\.least_top"):
        draws("pseudo.least_top=0.7")


def test_the_power_the_floor_and_the_cap():
    scores = np.array([[0.8, 0.6, 0.05, np.nan]])
    np.testing.assert_allclose(sharpen(scores, PseudoSettings(power=2, least_score=0.1)), [[0.64, 0.36, 0, np.nan]])
    np.testing.assert_allclose(sharpen(scores, PseudoSettings(power=1, most_sum=0.725)), scores / 2)


@given(st.floats(0.001, 0.999), st.floats(1, 50), st.sampled_from(["bce", "focal"]))
def test_a_students_best_answer_is_the_label_whatever_its_positive_weight(score, odds, loss):
    settings = TrainSettings(positive_weight=odds, loss=loss)
    answer = torch.tensor(logit(score), requires_grad=True)
    target = torch.tensor(understate(np.float64(score), settings.positive_odds))
    make_label_loss(settings, Path())(answer, target, torch.ones(())).backward()
    assert abs(answer.grad) < 1e-9


def test_a_csv_of_scores_serves_as_labels(data):
    rows = ["soundscape_300_15", "soundscape_300_5", "soundscape_100_5"]
    pd.DataFrame({"piper1": [0.5, 0.25, 1]}, pd.Index(rows, name="row_id")).to_csv("labels.csv")
    ((name, logits),) = read_labels(Path("labels.csv"), data).logits.items()
    assert (name, np.isnan(logits).all(axis=0).tolist()) == (FIRST, [each != "piper1" for each in data.classes])
    np.testing.assert_allclose(expit(logits[:, 2].astype(float)), [0.25, np.nan, 0.5], atol=1e-3)


def test_a_student_learns_from_its_teacher_alone(labels, data, recipe_path):
    """The recordings' own labels have no weight."""
    changes = [f"distill.labels={labels}", "distill.weight=1", "train.epochs=8"]
    assert train_run(load_recipe(str(recipe_path), changes), data, Path("run")).record.metrics.soundscape_auc > 0.8


def test_distillation_needs_the_recordings_scores(data, recipe_path):
    made_up(data)
    with pytest.raises(InputError, match="with --recordings"):
        samples_of(data, recipe_path, "distill.labels=labels")


def test_the_rounds_stop_when_validation_does(birdclef, data, recipe_path, known_costs, monkeypatch):
    rounds = runpy.run_path(SHIPPED / "train_scripts/noisy_student.py")["Rounds"]
    aucs = {"round-0": 0.7, "round-1": 0.8, "round-2": 0.79}

    def in_process(self, command, *arguments, launcher=()):
        result = birdclef(command, *arguments, "--data", self.data, "--json")
        assert result.code == 0, result.err
        return {"scores": [aucs[plan.parent.name] for plan in arguments]} if command == "compare" else result.json

    monkeypatch.setattr(rounds, "birdclef", in_process)
    settings = ["train.epochs=1", "train.samples_per_epoch=8"]
    plan = rounds(
        [str(recipe_path)], data.root, Path("work"), rounds=5, settings=settings, warm=True, precision="f32"
    ).run()
    assert 'run = "round-1/0-tiny"' in plan.read_text()
    assert [path.name for path in sorted(Path("work").glob("round-*"))] == list(aucs)
    recipe = json.loads(Path("work/round-2/0-tiny/run.json").read_bytes())["recipe"]
    assert (recipe["pseudo"]["labels"], recipe["train"]["init"]) == ("work/round-1/labels", "work/round-1/0-tiny")
    with pytest.raises(SystemExit):
        rounds(["quick"], data.root, Path("work")).run()


def test_rows_that_are_named_by_their_start_are_refused(data):
    stem = data.unlabelled_soundscapes[0].stem
    Path("labels.csv").write_text(f"row_id,riser1\n{stem}_0,0.9\n{stem}_5,0.1\n")
    with pytest.raises(InputError, match="by its end"):
        read_labels(Path("labels.csv"), data)
