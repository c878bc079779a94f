import numpy as np
import pytest
import soundfile
import soxr
import torch
import torchaudio
from hypothesis import given
from hypothesis import strategies as st

from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES, UnreadableAudio, count_samples, list_audio, read_audio
from kit.runtime.mel import MelSpec, power_mel
from kit.runtime.tiles import read_tiles


def noise(samples):
    return np.random.default_rng(0).uniform(-0.5, 0.5, samples).astype(np.float32)


@pytest.mark.parametrize("spec", [MelSpec(), MelSpec(64, 2048, 512, 1200, 16000), MelSpec(32, 800, 320, 0, 9000)])
def test_mel_equals_torchaudio(spec):
    wave = noise(70_003)
    reference = torchaudio.transforms.MelSpectrogram(
        RATE_HZ, spec.n_fft, hop_length=spec.hop, f_min=spec.fmin_hz, f_max=spec.fmax_hz, n_mels=spec.n_mels,
        norm="slaney", mel_scale="slaney", pad_mode="constant",
    )  # fmt: skip
    mel = power_mel(wave, spec)
    assert mel.dtype == np.float32
    np.testing.assert_allclose(mel, reference(torch.from_numpy(wave)), rtol=2e-3)


def plain_tiles(wave, spec):
    """From the whole file's spectrogram, frame by frame."""
    mel, tiles = power_mel(wave, spec), []
    for window in range(max(1, round(wave.size / WINDOW_SAMPLES))):
        start = window * WINDOW_SAMPLES // spec.hop
        own = mel[:, start : start + spec.window_frames]
        offsets = range(-spec.margin_frames, spec.window_frames + spec.margin_frames)
        tiles.append(
            [mel[:, start + at] if 0 <= start + at < mel.shape[1] else own[:, at % own.shape[1]] for at in offsets]
        )
    return np.array(tiles).transpose(0, 2, 1)


@given(
    st.integers(0, 30),
    st.integers(1, WINDOW_SAMPLES),
    st.sampled_from([500, 512, 1023]),
    st.sampled_from([0, 2.5, 7.5]),
)
def test_tiles_read_piece_by_piece_are_those_of_the_whole_file(home, windows, more_samples, hop, margin_s):
    wave, spec = noise(windows * WINDOW_SAMPLES + more_samples), MelSpec(n_mels=8, hop=hop, margin_s=margin_s)
    soundfile.write(home / "noise.wav", wave, RATE_HZ, "FLOAT")
    np.testing.assert_allclose(read_tiles(home / "noise.wav", spec), plain_tiles(wave, spec), rtol=1e-4)


def test_resampling_block_by_block_leaves_no_seams(tmp_path):
    wave = noise(60 * 44_100)
    soundfile.write(tmp_path / "noise.wav", wave, 44_100, "FLOAT")
    np.testing.assert_allclose(read_audio(tmp_path / "noise.wav"), soxr.resample(wave, 44_100, RATE_HZ), atol=1e-5)


def test_tiles_do_not_drift_when_the_hop_does_not_divide_a_window(tmp_path):
    wave = np.zeros(48 * WINDOW_SAMPLES, np.float32)
    wave[47 * WINDOW_SAMPLES + 5120] = 1
    soundfile.write(tmp_path / "click.wav", wave, RATE_HZ)
    spec = MelSpec(n_mels=8, hop=512)
    window, frame = divmod(read_tiles(tmp_path / "click.wav", spec).sum(axis=1).argmax(), 312)
    assert window == 47
    assert frame in (10, 11)


def test_other_rates_and_channels_become_32_khz_mono(tmp_path):
    tone = np.sin(2 * np.pi * 3000 * np.arange(2 * 44_100) / 44_100)
    soundfile.write(tmp_path / "stereo.flac", np.stack([0 * tone, 0.8 * tone], axis=1), 44_100)
    wave = read_audio(tmp_path / "stereo.flac")
    expected = 0.4 * np.sin(2 * np.pi * 3000 * np.arange(2 * RATE_HZ) / RATE_HZ)
    assert count_samples(tmp_path / "stereo.flac") == wave.size
    np.testing.assert_allclose(wave[500:-500], expected[500:-500], atol=1e-3)


@pytest.mark.parametrize("samples", [None, [], [0.0, np.nan]])
def test_unusable_audio_is_named(tmp_path, samples):
    path = tmp_path / "bad.wav"
    path.write_text("not audio") if samples is None else soundfile.write(path, samples, RATE_HZ, "FLOAT")
    with pytest.raises(UnreadableAudio, match=r"bad\.wav"):
        read_audio(path)


def test_listing_skips_hidden_and_other_files(tmp_path):
    for name in ("b.ogg", "A.OGG", "._b.ogg", "readme.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in list_audio(tmp_path)] == ["A.OGG", "b.ogg"]
