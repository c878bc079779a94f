"""Damaged audio is named before training, and input past a limit is refused."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

from kit.data import screening, tables
from kit.data.catalogue import read_catalogue
from kit.data.documents import write_text
from kit.runtime.audio import RATE_HZ, UnreadableAudio, read_audio
from kit.runtime.errors import InputError
from kit.train.checkpoint import save_tensors
from kit.train.material import gather_material
from kit.train.model import TileModel
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe

BRIEF = ["train.epochs=1", "train.samples_per_epoch=8"]
NOISE = np.random.default_rng(0).uniform(-0.1, 0.1, 6 * RATE_HZ)


def cut_off(content):
    return content[: len(content) // 2]


def with_hole(content):
    third = len(content) // 3
    return content[:third] + bytes(third) + content[2 * third :]


def with_nan(content):
    return content[:-40_000] + b"\xff" * 8 + content[-39_992:]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("a.OGG", cut_off),
        ("a.ogg", with_hole),
        ("a.flac", cut_off),
        ("a.flac", with_hole),
        ("a.mp3", with_hole),
        ("a.wav", with_nan),
    ],
)
def test_damage_behind_a_sound_header_is_found_also_after_the_file_had_passed(name, damage):
    soundfile.write(path := Path(name), NOISE, RATE_HZ, "FLOAT" if name == "a.wav" else None)
    assert screening.screen([path], Path()) == [NOISE.size]
    path.write_bytes(damage(path.read_bytes()))
    assert screening.screen([path], Path(), by_header=True)[0] > 0
    assert name in str(screening.screen([path], Path())[0])


def test_an_ogg_file_that_ends_after_a_whole_page_or_with_a_tag_is_used():
    soundfile.write(path := Path("a.ogg"), NOISE, RATE_HZ)
    content = path.read_bytes()
    for changed in (content[: content.rfind(b"OggS")], content + b"TAG" + bytes(125)):
        path.write_bytes(changed)
        assert screening.screen([path], Path()) == [read_audio(path).size]


def test_an_mp3_has_the_length_that_it_decodes_to():
    soundfile.write(path := Path("a.mp3"), NOISE, RATE_HZ)
    path.write_bytes(cut_off(path.read_bytes()))
    assert screening.screen([path], Path()) == [read_audio(path).size]


def test_only_new_and_damaged_files_are_opened_again(own_data, monkeypatch):
    first, second = sorted((own_data.root / "train_audio/riser1").iterdir())[:2]
    first.write_text("broken")
    before, opened, sound_length = read_catalogue(own_data), [], screening.sound_length
    second.write_bytes(second.read_bytes())
    monkeypatch.setattr(screening, "sound_length", lambda path: opened.append(path) or sound_length(path))
    assert read_catalogue(own_data) == before
    assert opened == [first, second]


def test_a_cut_off_recording_is_named_before_training_starts(birdclef, own_data, recipe_path):
    path = own_data.root / "train_audio/riser1/clip0.ogg"
    path.write_bytes(path.read_bytes()[:-100])
    result = birdclef("train", recipe_path, "--data", own_data.root, *(f"--set={each}" for each in BRIEF))
    assert result.code == 0
    assert result.err.index("clip0.ogg") < result.err.index("Training test_resnet") < result.err.index("23 recordings")


def test_a_damaged_soundscape_is_named_and_the_others_still_validate(birdclef, own_data, build):
    path = own_data.root / "train_soundscapes/soundscape_200.ogg"
    path.write_bytes(cut_off(path.read_bytes()))
    report = birdclef("check", "--data", own_data.root, "--json").json
    assert (report["labelled_windows"], ["cut off" in problem for problem in report["problems"]]) == (6, [True])
    assert "soundscape_200.ogg: its end is cut off" in birdclef("predict", build.folder, path, "--out", "out.csv").err


def test_samples_that_would_overflow_are_damage():
    soundfile.write("a.wav", 1e20 * NOISE, RATE_HZ, "FLOAT")
    assert "far too large" in str(screening.screen([Path("a.wav")], Path())[0])


def test_a_run_that_was_begun_with_a_damaged_recording_resumes_with_it(own_data, recipe_path):
    path, recipe = own_data.root / "train_audio/riser1/clip0.ogg", load_recipe(str(recipe_path), BRIEF)
    path.write_bytes(path.read_bytes()[:-100])
    write_text(Path("run/unfinished.txt"), gather_material(recipe, own_data, by_header=True).inputs)
    save_tensors(Path("run/model-0.safetensors"), TileModel(recipe.model, recipe.mel, 6).state_dict())
    assert "riser1/clip0.ogg" in train_run(recipe, own_data, Path("run")).table("folds.csv").index


def test_a_run_resumes_without_a_recording_that_was_mended_after_it_began(own_data, recipe_path, monkeypatch):
    path, recipe = own_data.root / "train_audio/riser1/clip0.ogg", load_recipe(str(recipe_path), BRIEF)
    whole = path.read_bytes()
    path.write_bytes(cut_off(whole))
    with monkeypatch.context() as patch:
        patch.setattr("kit.train.pipeline.finish_run", Mock(side_effect=KeyboardInterrupt))
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                train_run(recipe, own_data, Path("run"))
            path.write_bytes(whole)
    trained_on = train_run(recipe, own_data, Path("run")).table("folds.csv").index
    assert (len(trained_on), "riser1/clip0.ogg" in trained_on) == (23, False)


def test_predict_says_only_its_error_of_a_cut_off_file_at_another_rate(build):
    soundfile.write(path := Path("a.flac"), NOISE, 44_100)
    path.write_bytes(cut_off(path.read_bytes()))
    command = [sys.executable, "-m", "kit.cli", "predict", build.folder, path, "--out", "out.csv"]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert ("a.flac: not usable" in said, "leaked" in said) == (True, False)


def test_audio_of_over_a_day_is_refused_and_not_cut_short():
    soundfile.write("long.wav", np.zeros(25 * 3600 * 10), 10)
    with pytest.raises(UnreadableAudio, match="limit of 24 hours"):
        read_audio(Path("long.wav"))


def test_a_table_with_too_many_rows_is_refused():
    Path("long.csv").write_text("a\n" * (tables.MAX_ROWS + 2))
    with pytest.raises(InputError, match="limit of 5,000,000 rows"):
        tables.read_table(Path("long.csv"), ["a"])
