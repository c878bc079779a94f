"""From recordings to training batches: lengths, labels, mixing and the augmentations."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from accelerate.utils import send_to_device
from hypothesis import given
from hypothesis import strategies as st

from kit.data import crops
from kit.data.backgrounds import fourier_filter
from kit.data.catalogue import read_catalogue
from kit.data.crops import CropReader
from kit.data.recording import Recording, Span
from kit.data.synthetic import coloured_noise, whistle
from kit.runtime.audio import RATE_HZ, count_samples, read_audio
from kit.runtime.mel import MelSpec, power_mel
from kit.train.augment import Augmenter
from kit.train.clips import SILENT, Cutter, draw_start, shuffle_cells
from kit.train.recipe import load_recipe
from kit.train.samples import Samples

CPU = torch.device("cpu")
PLAIN = ["augment.mix=[]", "augment.gain_db=0", "augment.stretch=0", "augment.shift_mels=0", "augment.splice=0"]
HOP = load_recipe("quick").mel.hop


def recorded(name, wave, species="a", secondary=(), **fields):
    soundfile.write(name, wave, RATE_HZ, subtype="FLOAT")
    return Recording(name, Path(name).absolute(), species, secondary, "", len(wave), **fields)


def noise(seconds, seed=0):
    return np.random.default_rng(seed).standard_normal(round(seconds * RATE_HZ), np.float32)


def tone(hz, seconds=5):
    return np.sin(2 * np.pi * hz / RATE_HZ * np.arange(seconds * RATE_HZ)).astype(np.float32) + 0.01 * noise(seconds)


def batch_of(recordings, *changes, count=8, noises=(), backgrounds=()):
    """The power (b, m, f) with the tiles joined, the batch, and each sample's layers."""
    recipe = load_recipe("quick", [*PLAIN, *changes])
    samples = Samples(recordings, ["a", "b", "c"], CropReader(), recipe, noises=noises)
    drawn = [samples[index] for index in range(count)]
    torch.manual_seed(0)
    power = Augmenter(recipe, backgrounds, CPU).tiles(batch := samples.collate(drawn))
    return torch.cat(power.unbind(1), 2).numpy(), batch, drawn


def assert_same_but_for_gain(power_mf, wave):
    expected = power_mel(wave, load_recipe("quick").mel)[:, : power_mf.shape[1]]
    np.testing.assert_allclose(power_mf / power_mf.mean(), expected / expected.mean(), rtol=0.02)


def assert_crop_is_the_runtimes(recording, seed, frames):
    recipe = load_recipe("standard", ["mel.n_mels=32"])
    whole = power_mel(read_audio(recording.path), recipe.mel).T
    for cache_mb in (0, 100):
        cutter = Cutter(CropReader([recording], cache_mb), recipe.mel, "crop", "loop", frames)
        clip = cutter.cut(recording, frames, 1, np.random.default_rng(seed))
        crop = Augmenter(recipe, [], CPU).power_mel(torch.from_numpy(clip.wave_t)).numpy()[clip.frames_f]
        start = np.abs(np.log(whole + 1e-20) - np.log(crop[0] + 1e-20)).sum(axis=1).argmin()
        np.testing.assert_allclose(crop, whole.take(range(start, start + frames), 0, mode="wrap"), rtol=2e-3, atol=1e-9)


@given(st.integers(0, 23), st.integers(0, 99), st.integers(1, 700))
def test_training_crops_equal_the_runtimes_spectrogram(data, index, seed, frames):
    assert_crop_is_the_runtimes(read_catalogue(data).recordings[index], seed, frames)


def test_crops_of_real_recordings_equal_it_too(real_data):
    for seed, path in enumerate(sorted((real_data / "birdclef-mini-b" / "train_audio").glob("*/*.ogg"))[::4]):
        assert_crop_is_the_runtimes(Recording("", path, "", (), "", count_samples(path)), seed, 320)


def test_first_takes_the_start_and_first_last_joins_the_ends():
    recording, wave = recorded("r.wav", noise(23)), noise(23)
    (first, *_), _, _ = batch_of([recording], "data.length=first", "data.length_s=10")
    assert_same_but_for_gain(first, wave)
    (ends, *_), _, _ = batch_of([recording], "data.length=first-last", "data.length_s=10")
    assert_same_but_for_gain(ends, np.concatenate([wave[: 5 * RATE_HZ], wave[-5 * RATE_HZ :]]))


def test_a_splice_keeps_the_last_half_of_first_last():
    recording = recorded("r.wav", np.concatenate([tone(1000, 20), tone(8000, 20)]))
    power, _, _ = batch_of([recording], "data.length=first-last", "data.length_s=10", "augment.splice=1")
    assert (power[:, :, 300:].argmax(axis=1) > 48).all()


@pytest.mark.parametrize("method", ["crop", "first", "first-last", "sum"])
@pytest.mark.parametrize(("seconds", "heard_s"), [(2, 2), (30, 7.5)])
def test_a_short_recording_and_the_rest_of_the_last_tile_are_zeros(method, seconds, heard_s):
    settings = f"data.length={method}", "data.length_s=7.5", "data.pad=zeros"
    power, batch, _ = batch_of([recorded("r.wav", noise(seconds))], *settings)
    is_heard = power.any(axis=1)
    np.testing.assert_allclose(is_heard.sum(axis=1), heard_s * RATE_HZ / HOP, atol=1)
    assert power.shape[2] == 10 * RATE_HZ / HOP
    assert (batch.targets.labels_wc[:, :, 0].numpy() == is_heard.reshape(8, 2, -1).any(axis=2)).all()


def test_a_short_recording_keeps_its_label_when_tiles_have_margins():
    _, batch, _ = batch_of([recorded("r.wav", noise(2))], "mel.margin_s=2.5", "data.pad=zeros")
    assert batch.targets.labels_wc[:, 0, 0].all()


def test_a_cache_that_cannot_be_written_changes_no_sum(monkeypatch):
    recording = recorded("r.wav", noise(9))
    stored = CropReader().summed(recording, RATE_HZ)
    monkeypatch.setenv("BIRDCLEF_CACHE", "r.wav")
    assert (CropReader().summed(recording, RATE_HZ) == stored).all()


@pytest.mark.parametrize("seconds", [7, 43.2])
def test_sum_is_the_papers_pad_shift_cut_and_add(seconds):
    wave, t0 = noise(seconds), 5 * RATE_HZ
    power, _, drawn = batch_of([recorded("r.wav", wave)], "data.length=sum", "data.length_s=5")
    shifts = [layer.clip.frames_f[0] for (layer,) in drawn]
    assert len(set(shifts)) > 4
    for power_mf, shift in zip(power, shifts, strict=True):
        summed = np.roll(np.pad(wave, (0, -wave.size % t0)), -shift * HOP - t0).reshape(-1, t0).sum(axis=0)
        ratio = power_mf / power_mel(summed, load_recipe("quick").mel)
        is_same = np.isclose(ratio, np.median(ratio), rtol=0.02).all(axis=0)
        assert (~is_same).sum() <= 3  # the frames at the two ends, and at the seam


def test_a_long_recording_takes_little_memory_and_its_sum_is_decoded_once(monkeypatch):
    soundfile.write("long.wav", np.ones(30 * 60 * RATE_HZ, np.int16), RATE_HZ)
    recording = Recording("", Path("long.wav"), "", (), "", count_samples(Path("long.wav")))
    tracemalloc.start()
    CropReader([recording], cache_mb=1024).read(recording, 10**7, 5 * RATE_HZ)
    first = CropReader().summed(recording, 30 * RATE_HZ)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20  # the whole recording is 230 MB
    monkeypatch.setattr(crops, "read_blocks", None)
    assert (CropReader().summed(recording, 30 * RATE_HZ) == first).all()
    assert (first == 1).all()


@pytest.mark.parametrize("method", ["crop", "first", "first-last", "sum"])
def test_a_range_that_was_left_out_is_never_heard(method):
    wave = np.concatenate([tone(8000, 3), tone(1000, 8), tone(8000, 4), tone(1000, 9), tone(8000, 1)])
    kept = (Span(3 * RATE_HZ, 11 * RATE_HZ), Span(15 * RATE_HZ, 24 * RATE_HZ))
    power, _, _ = batch_of([recorded("r.wav", wave, cleaned=kept)], f"data.length={method}", count=30)
    assert (power.argmax(axis=1) < 30).all()


def test_crops_favour_the_heavier_range():
    recording = Recording("", Path(), "", (), "", 2000, cleaned=(Span(0, 1000, 1), Span(1000, 2000, 3)))
    rng = np.random.default_rng(0)
    centres = np.array([draw_start(recording, 1901, 100, 1, rng) + 50 for _ in range(2000)])
    assert (centres >= 1000).mean() == pytest.approx(0.75, abs=0.03)


def test_mixing_unites_the_labels_and_adds_the_weights():
    recordings = [recorded("a.wav", tone(1000), "a", weight=1), recorded("b.wav", tone(8000), "b", weight=3)]
    power, batch, drawn = batch_of(recordings, "augment.mix=[1]", "data.weigh=loss", count=20)
    mixes = ["".join(sorted(layer.recording.primary for layer in layers)) for layers in drawn]
    assert set(mixes) == {"aa", "ab", "bb"}
    for mix, power_mf, (targets,), (weights,) in zip(
        mixes, power, batch.targets.labels_wc, batch.targets.weights_wc, strict=True
    ):
        assert targets.tolist() == ["a" in mix, "b" in mix, 0]
        assert weights.tolist() == [{"aa": 1, "ab": 2, "bb": 3}[mix]] * 3  # the two weigh 0.5 and 1.5
        assert [bands.max() > 100 * np.median(power_mf) for bands in np.split(power_mf, 2)] == targets[:2].tolist()


@pytest.mark.parametrize(
    ("setting", "target", "weight"),
    [("secondary_target=0", 0, 1), ("secondary_target=0.25", 0.25, 1), ("mask_secondary=true", 1, 0)],
)
def test_secondary_labels_are_ignored_soft_or_masked(setting, target, weight):
    recordings = [recorded("a.wav", noise(5), "a", ("b",)), recorded("b.wav", noise(5), "b")]
    _, batch, drawn = batch_of(recordings, f"data.{setting}", "augment.mix=[0.5]", count=20)
    seen = zip(
        drawn, batch.targets.labels_wc[:, 0, 1].tolist(), batch.targets.weights_wc[:, 0, 1].tolist(), strict=True
    )
    outcomes = {(any(layer.recording.primary == "b" for layer in layers), *outcome) for layers, *outcome in seen}
    assert outcomes == {(True, 1, 1), (False, target, weight)}


def test_a_splice_labels_each_tile_with_what_it_holds():
    recordings = [recorded("a.wav", tone(1000), "a"), recorded("b.wav", tone(8000), "b")]
    power, batch, _ = batch_of(recordings, "model.context=1", "augment.splice=1", count=20)
    is_high = np.stack(np.split(power, 3, axis=2), 1).mean(axis=3).argmax(axis=2) > 48
    assert (batch.targets.labels_wc.numpy()[:, :, :2] == np.stack([~is_high, is_high], 2)).all()
    assert (is_high[:, 0] != is_high[:, 2]).any()


@pytest.mark.parametrize("source", ["folder", "background"])
def test_noise_is_added_within_its_levels_and_adds_no_label(source):
    bird, hiss = recorded("a.wav", noise(5)), replace(recorded("n.wav", 50 * noise(2, 1)), primary="")
    settings = ["noise.level_db=[-10, 10]", "noise.chance=1", "noise.background=1"]
    sounds = {"noises": [hiss]} if source == "folder" else {"backgrounds": [np.full((96, 99), 7, np.float32)]}
    clean, _, _ = batch_of([bird], count=40)
    noisy, batch, _ = batch_of([bird], *settings, count=40, **sounds)
    levels_db = 10 * np.log10((noisy - clean).mean(axis=(1, 2)) / clean.mean(axis=(1, 2)))
    assert -10.5 < levels_db.min() < -7 < 7 < levels_db.max() < 10.5
    assert batch.targets.labels_wc.sum((0, 1)).tolist() == [40, 0, 0]


def test_a_mask_is_a_rectangle_of_the_tiles_mean_in_decibels():
    recordings = [recorded("a.wav", noise(5))]
    clean, _, _ = batch_of(recordings)
    masked, _, _ = batch_of(recordings, "augment.masks=1", "augment.mask_mels=20", "augment.mask_s=1")
    assert (clean != masked).any(axis=(1, 2)).sum() >= 6
    for before, after in zip(clean, masked, strict=True):
        bands, frames = ((before != after).any(axis=axis).sum() for axis in (1, 0))
        assert ((before != after).sum(), bands <= 20, frames <= 52) == (bands * frames, True, True)
        np.testing.assert_allclose(after[before != after], np.exp(np.log(before).mean()), rtol=1e-4)


def test_every_augmentation_stays_on_the_training_device():
    recipe, device = load_recipe("paper-2024"), torch.device("meta")
    samples = Samples([recorded("a.wav", noise(5))], ["a"], CropReader(), recipe)
    batch = send_to_device(samples.collate([samples[0], samples[1]]), device)
    power, _ = Augmenter(recipe, [np.ones((128, 99), np.float32)], device)(batch)
    assert (power.device, power.shape) == (device, (2, 2, 128, 312))


def test_grid_shuffle_moves_whole_cells_along_time():
    shuffled = shuffle_cells(np.arange(100), 20, np.random.default_rng(1))
    assert sorted(shuffled) == list(range(100)) != list(shuffled)
    starts = shuffled[1:][np.diff(shuffled) != 1]
    assert len({start % 20 for start in starts if start}) == 1
    _, _, drawn = batch_of([recorded("a.wav", noise(20))], "data.length_s=15", "augment.shuffle=1")
    assert any((np.diff(layer.clip.frames_f) != 1).any() for (layer,) in drawn)
    assert not any((layer.clip.frames_f == SILENT).any() for (layer,) in drawn)


def test_the_fourier_filter_removes_calls_and_keeps_a_steady_tone_and_a_slow_swell():
    rng, seconds, spec = np.random.default_rng(0), 240, MelSpec()
    swell = 1 + 0.5 * np.sin(2 * np.pi * np.arange(seconds * RATE_HZ) / (60 * RATE_HZ))
    steady = (coloured_noise(seconds * RATE_HZ, rng) + 0.05 * swell * tone(9000, seconds)).astype(np.float32)
    with_calls = steady.copy()
    for start in rng.integers((seconds - 2) * RATE_HZ, size=8):
        call = 0.1 * whistle("riser1", rng)
        with_calls[start : start + call.size] += call
    before, heard = power_mel(steady, spec), power_mel(with_calls, spec)
    filtered = fourier_filter(heard, 0.0005)
    is_call, band = heard > 30 * before.mean(axis=1, keepdims=True), before.mean(axis=1).argmax()
    over_band_db = [
        10 * np.log10(np.median((each / before.mean(axis=1, keepdims=True))[is_call])) for each in (heard, filtered)
    ]
    assert over_band_db[0] > 15 > 4 > over_band_db[1]
    np.testing.assert_allclose(filtered[band, 9:-9], before[band, 9:-9], rtol=0.3)
    assert before[band].max() > 8 * before[band, 9:-9].min()
