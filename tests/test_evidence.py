import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from kit.data.catalogue import read_catalogue
from kit.data.folder import DataFolder
from kit.data.scenes import without_calls
from kit.data.seams import are_joined_clips
from kit.data.synthetic import coloured_noise, whistle
from kit.data.taxa import read_taxa
from kit.plan import held_out
from kit.plan.design import Design, Seat, as_candidates
from kit.plan.sources import gather_evidence, labelled_evidence
from kit.plan.trial import Trial
from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES, list_audio
from kit.runtime.errors import InputError
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe
from kit.train.run import open_run
from kit.train.settings import NoiseSettings


@pytest.fixture(scope="module")
def unlabelled(data, home):
    root = shutil.copytree(data.root, home / "unlabelled")
    (root / "train_soundscape_labels.csv").unlink()
    return DataFolder(root, data.competition)


@pytest.fixture(scope="module")
def good_folds(unlabelled, home, recipe_path):
    changes = ["train.folds=3", "train.epochs=6", "model.context=0", "model.backbone=resnet10t"]
    return train_run(load_recipe(str(recipe_path), changes), unlabelled, home / "runs" / "c")


def aucs(evidence, runs):
    trial = Trial(evidence, as_candidates(runs, evidence.classes), {})
    return [each[0] for each in trial.aucs([Design((Seat(number),)) for number in evidence.scores], trial.whole)]


def folds_of(run):
    return pd.read_csv(run.folder / "folds.csv", index_col=0)["fold"]


def test_labelled_soundscapes_come_first_and_are_scored_where_a_run_lacks_them(data, run, folded_run):
    bare = open_run(shutil.copytree(folded_run.folder, Path("bare"), ignore=shutil.ignore_patterns("soundscapes.csv")))
    evidence = gather_evidence(runs := [run, folded_run, bare], data)
    assert (str(evidence), evidence.is_continuous) == ("2 labelled soundscapes (12 windows, 6 classes)", True)
    assert aucs(evidence, runs)[:2] == pytest.approx([each.record.metrics.soundscape_auc for each in runs[:2]])
    np.testing.assert_allclose(evidence.scores[2], evidence.scores[1], atol=1e-4)


def test_a_first_folds_scores_are_kept_or_computed(data, folded_run):
    bare = open_run(
        shutil.copytree(folded_run.folder, Path("bare"), ignore=shutil.ignore_patterns("soundscapes-0.csv"))
    )
    kept, computed = labelled_evidence([folded_run, bare], data, {0: 1, 1: 1}).scores.values()
    np.testing.assert_allclose(computed, kept, atol=1e-4)
    assert np.abs(kept - gather_evidence([folded_run], data).scores[0]).max() > 1e-3


def test_soundscapes_that_a_run_had_as_noise_do_not_judge_it(data, run):
    recipe = run.record.recipe.model_copy(update={"noise": NoiseSettings(folders=[data.root])})
    noisy = replace(run, record=run.record.model_copy(update={"recipe": recipe}))
    assert list(gather_evidence([noisy, run], data).scores) == [1]


def test_without_them_runs_with_any_folds_are_judged_out_of_fold_and_one_without_is_not(
    unlabelled, run, folded_run, good_folds
):
    evidence = gather_evidence(runs := [run, folded_run, good_folds], unlabelled)
    assert (evidence.kind, list(evidence.scores)) == ("out-of-fold", [1, 2])
    assert aucs(evidence, runs) == pytest.approx([each.record.metrics.out_of_fold_auc for each in runs[1:]])
    assert gather_evidence([run], unlabelled) is None
    with pytest.raises(InputError, match=r"train\.folds=5"):
        gather_evidence([run], unlabelled, "mixed")


def test_a_mixed_soundscape_goes_to_the_model_that_heard_none_of_it(unlabelled, folded_run, good_folds, monkeypatch):
    scenes, given, arrange, compute = {}, [], held_out.arrange_scenes, held_out.computed_scores

    def arranging(*arguments):
        scenes.update({scene.name: scene for group in arrange(*arguments) for scene in group})
        return arrange(*arguments)

    def computing(run, data, key, files):
        given.extend((run, folds, path.stem) for folds, paths in files().items() for path in paths)
        return compute(run, data, key, files)

    monkeypatch.setattr(held_out, "arrange_scenes", arranging)
    monkeypatch.setattr(held_out, "computed_scores", computing)
    evidence = gather_evidence(runs := [folded_run, good_folds], unlabelled, "mixed")
    assert len(given) == 2 * len(scenes) > 2
    for run, folds, name in given:
        assert {folds_of(run)[each.filename] for window in scenes[name].windows for each in window} == set(folds)
    assert aucs(evidence, runs)[1] > 0.75


def test_mixing_serves_when_a_run_kept_no_scores_of_what_it_held_out(unlabelled, folded_run, good_folds):
    bare = open_run(shutil.copytree(folded_run.folder, Path("bare"), ignore=shutil.ignore_patterns("out_of_fold.csv")))
    evidence = gather_evidence([bare, good_folds], unlabelled)
    assert (evidence.kind, list(evidence.scores)) == ("mixed", [0, 1])


def test_a_recording_is_not_held_out_if_the_model_heard_a_copy(data, folded_run):
    recordings, folds = read_catalogue(data).recordings, folds_of(folded_run)
    first, other = (next(r for r in recordings if folds[r.filename] == fold) for fold in (0, 1))
    new = replace(first, filename="new.ogg")
    assert held_out.unheard_models(folded_run, [first, other, new], [0, 1, 2]) == {first: 0, other: 1, new: 0}
    assert held_out.unheard_models(folded_run, [first, other, new], [0, 1, 1]) == {first: 0, other: 1, new: 1}
    assert held_out.unheard_models(folded_run, [first, other, new], [0, 0, 2]) == {new: 0}
    converted = replace(other, filename=other.filename.replace(".ogg", ".wav"))
    assert held_out.unheard_models(folded_run, [converted], [0]) == {converted: 1}
    assert held_out.unheard_models(folded_run, [new], [0]) == {}


def test_a_background_keeps_its_noise_and_loses_its_calls():
    rng = np.random.default_rng(0)
    wave, call = coloured_noise(4 * WINDOW_SAMPLES, rng), whistle("piper1", rng)
    wave[: call.size] += 0.5 * call
    soundfile.write("a.wav", wave, RATE_HZ)
    kept = without_calls(Path("a.wav"))
    assert (kept[: call.size].std(), kept[call.size :].std()) == pytest.approx((0.02, 0.02), rel=0.2)


@pytest.mark.parametrize("clip_windows", [1, 24])
def test_joined_clips_are_told_from_continuous_audio(clip_windows):
    rng = np.random.default_rng(0)
    clips = [coloured_noise(clip_windows * WINDOW_SAMPLES, rng) for _ in range(24 // clip_windows)]
    soundfile.write("a.wav", np.concatenate(clips), RATE_HZ)
    assert are_joined_clips([Path("a.wav")]) == (clip_windows == 1)


def test_real_joined_clips_are_told_from_real_recordings(real_data):
    assert are_joined_clips(list_audio(real_data / "birdclef-mini" / "train_soundscapes"))
    assert not are_joined_clips(list_audio(real_data / "birdclef-mini-b" / "train_audio", nested=True))


def test_the_real_taxonomy_of_2026_gives_its_taxa(real_data, data):
    taxa = read_taxa(DataFolder(real_data / "real-metadata" / "2026", data.competition))
    assert {name: len(own) for name, own in taxa.items()} == {
        "Aves": 162,
        "Amphibia": 35,
        "Insecta": 28,
        "Mammalia": 8,
        "Reptilia": 1,
    }
