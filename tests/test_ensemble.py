import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from kit.runtime import ensemble, tiles
from kit.runtime.audio import RATE_HZ
from kit.runtime.ensemble import Member, score_files
from kit.runtime.mel import MelSpec
from kit.runtime.rows import expected_rows, fill_rows, score_table, write_table


def constant(value, mel=None, weight=1.0):
    return Member(mel or MelSpec(), lambda tiles: np.full((len(tiles), 2), value, np.float32), np.asarray, weight)


def test_members_share_a_spectrogram_and_blend_by_weight(data, monkeypatch):
    computed, real = [], tiles.power_mel
    monkeypatch.setattr(tiles, "power_mel", lambda wave, spec, *at: computed.append(spec) or real(wave, spec, *at))
    members = [constant(0.1), constant(0.4), constant(0.7, MelSpec(n_mels=64), weight=2)]
    table = score_table(score_files(data.test_soundscapes()[:1], members), members, ["a", "b"])
    assert len(computed) == 2
    assert list(table.index) == [f"soundscape_100_{end}" for end in (5, 10, 15, 20, 25, 30)]
    np.testing.assert_allclose(table, (0.1 + 0.4 + 2 * 0.7) / 4)


def test_memory_does_not_grow_with_the_number_of_files(data, monkeypatch):
    monkeypatch.setenv("BIRDCLEF_CORES", "1")

    def peak(files):
        tracemalloc.start()
        list(score_files(data.test_soundscapes()[:1] * files, [constant(0.5)]))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert peak(30) < 2 * peak(2)


@pytest.fixture
def long_file(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.ones(32 * 60 * RATE_HZ, np.int16), RATE_HZ)
    return tmp_path / "long.wav"


def test_a_long_file_takes_little_memory(long_file, monkeypatch):
    monkeypatch.setenv("BIRDCLEF_CORES", "2")
    tracemalloc.start()
    (file,) = score_files([long_file], [constant(0.5)])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert file.scores[0].shape == (384, 2)
    assert peak_bytes < 150 * 2**20  # its samples alone are 234 MB


def test_one_file_keeps_every_core_busy(long_file, monkeypatch):
    monkeypatch.setattr(ensemble, "usable_cores", lambda: 4)
    all_at_work = threading.Barrier(4, timeout=30)

    def encode(tiles_wmf):
        all_at_work.wait()
        return tiles_wmf[:, 0, :2]

    (file,) = score_files([long_file], [Member(MelSpec(), encode, np.asarray)])
    assert file.scores[0].shape == (384, 2)


def test_a_members_error_is_raised_and_hangs_nothing(long_file):
    with pytest.raises(ZeroDivisionError):
        list(score_files([long_file] * 3, [Member(MelSpec(n_mels=8), lambda _: 1 / 0, np.asarray)]))


def test_an_interrupt_does_not_wait_for_the_rest_of_a_long_file(long_file, monkeypatch):
    monkeypatch.setenv("BIRDCLEF_CORES", "1")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts without it
    pieces = []

    def encode(tiles_wmf):
        if len(pieces) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        pieces.append(time.sleep(0.1))
        return tiles_wmf[:, 0, :2]

    with pytest.raises(KeyboardInterrupt):
        list(score_files([long_file], [Member(MelSpec(n_mels=8), encode, np.asarray)]))
    assert len(pieces) < 16  # of 32


def test_rows_are_the_samples_when_it_covers_every_file():
    sample = ["b_1_5", "a_5", "a_10", "absent_5"]
    assert expected_rows({Path("a.ogg"): 3, Path("b_1.ogg"): 1}, sample) == sample


def test_rows_otherwise_follow_the_lengths():
    assert expected_rows({Path("a.ogg"): 1, Path("b.ogg"): 2}, ["a_5", "a_10"]) == ["a_5", "b_5", "b_10"]


def test_a_row_without_a_score_gets_the_mean():
    table = pd.DataFrame({"a": [0.125, 0.25, 0.75]}, ["x", "y", "z"])
    assert fill_rows(table, ["w", "z"])["a"].to_dict() == {"w": 0.375, "z": 0.75}


def test_the_csv_keeps_every_digit_and_any_name(tmp_path):
    values = np.array([[1e-30], [0.99999994], [1.0], [0.123456789]], np.float32)
    table = pd.DataFrame(values, pd.Index(['a,"b"_5', "é_5", "c_5", "d %s_5"], name="row_id"), ["x,y"])
    write_table(table, tmp_path / "out.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out.csv", index_col=0).astype(np.float32), table, rtol=0, atol=0
    )


FIRST_CALLS = """
import sys, threading, numpy as np
from kit.runtime.network import Graph, import_openvino
openvino, barrier = import_openvino(), threading.Barrier(2)
graph = Graph(sys.argv[1])
tile = np.ones(graph.shape, np.float32)
threads = [threading.Thread(target=lambda: (barrier.wait(), graph(tile))) for _ in range(2)]
sys.setswitchinterval(1e-6)
[thread.start() for thread in threads], [thread.join() for thread in threads]
"""


def test_two_threads_can_make_the_first_inference_at_once(build):
    encoder = next(build.dataset.glob("models/*/encoder.xml"))
    for _ in range(8):
        assert subprocess.run([sys.executable, "-c", FIRST_CALLS, encoder], timeout=60).returncode == 0
