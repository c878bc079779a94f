import shutil
import sys
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest

from kit.runtime.audio import RATE_HZ, UnreadableAudio, count_samples, list_audio, read_audio


def chirp(rate_hz, seconds=7):
    time = np.arange(rate_hz * seconds) / rate_hz
    return (0.3 * np.sin(2 * np.pi * (300 + 40 * time) * time)).astype(np.float32)


@pytest.mark.parametrize("start", [0, 100, 3 * RATE_HZ + 320])
def test_any_stretch_of_an_m4a_is_in_its_place(start):
    with av.open(str(path := Path("My: phone.M4A").absolute()), "w", format="mp4") as file:
        stream = file.add_stream("aac", 48_000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([chirp(48_000)] * 2), "fltp", "stereo")
        frame.rate, frame.pts = 48_000, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    assert (list_audio(path.parent), count_samples(path)) == ([path], pytest.approx(7 * RATE_HZ, abs=700))
    error = read_audio(path, start, RATE_HZ) - chirp(RATE_HZ)[start:][:RATE_HZ]
    assert error.std() < 0.02
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(UnreadableAudio):
        read_audio(path)


def test_files_with_one_stem_get_rows_of_their_own(birdclef, build, data):
    for name, source in (("a/x.ogg", "riser1"), ("b/x.ogg", "piper1"), ("b/x.OPUS", "hooter1"), ("b/y.ogg", "riser1")):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(data.root / f"train_audio/{source}/clip0.ogg", name)
    assert birdclef("predict", build.folder, "a", "b", "./a/x.ogg", "--out", "out.csv").code == 0
    heard = pd.read_csv("out.csv", index_col=0).idxmax(axis="columns").filter(regex="_5$")
    assert heard.to_dict() == {"a/x.ogg_5": "riser1", "b/x.OPUS_5": "hooter1", "b/x.ogg_5": "piper1", "y_5": "riser1"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only names that are text")
def test_a_name_that_is_not_text_is_scored_and_a_folder_is_no_audio(birdclef, build, data):
    Path("in/folder.ogg").mkdir(parents=True)
    shutil.copy(data.test_soundscapes()[0], "in/caf\udce9.ogg")
    assert birdclef("predict", build.folder, "in", "--out", "out.csv").code == 0
    assert pd.read_csv("out.csv")["row_id"].str.startswith("caf").tolist() == [True] * 6


def test_training_takes_every_odd_file(birdclef, real_data, own_data, recipe_path):
    paths = sorted((real_data / "odd-audio").iterdir())
    pd.DataFrame({"primary_label": "riser1", "filename": paths}).to_csv(own_data.root / "train_metadata.csv")
    settings = ["train.epochs=1", "train.samples_per_epoch=64", "data.cache_mb=0"]
    result = birdclef("train", recipe_path, "--data", own_data.root, *(f"--set={each}" for each in settings))
    assert (result.code, "14 recordings" in result.err, "Skipping" in result.err) == (0, True, False)
