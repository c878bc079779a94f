import numpy as np
import soundfile

from bench.breakdown import STAGES, break_down
from bench.continuous import write_singing
from kit.runtime.audio import WINDOW_SAMPLES


def test_the_breakdown_times_every_stage_that_the_model_has(build, data, tmp_path):
    times = break_down(build, data.test_soundscapes()[0], 100, tmp_path)
    assert [stage for stage in STAGES if not times[stage]] == ["grouped convolutions"]
    assert break_down(build, data.test_soundscapes()[0], 50, tmp_path)["limit"] == 2 * times["limit"] > 0


def test_continuous_soundscapes_label_the_windows_that_songs_cross_into(tmp_path):
    truth = write_singing(tmp_path / "a.wav", 60, ["song03"], 12, 0.8, np.random.default_rng(1))
    loud = np.abs(soundfile.read(tmp_path / "a.wav")[0]).reshape(-1, WINDOW_SAMPLES) > 0.12
    sung = truth.pop("song03").to_numpy()
    assert not truth.any(axis=None)
    assert loud[sung == 1].any(axis=1).mean() > 0.95
    assert loud[sung == 0, 8000:-8000].sum() == 0
    assert (loud[:-1, -16_000:].any(axis=1) & loud[1:, :16_000].any(axis=1)).sum() >= 3
