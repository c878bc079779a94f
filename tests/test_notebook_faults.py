"""The built notebook on bad files and on a bad machine."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from kaggle_inputs import mount, run_notebook

from kit.runtime.audio import RATE_HZ, read_audio
from kit.ship.predict import predict_table


def run_with(root, build, fault=""):
    """With `fault` as a cell before the last."""
    notebook = json.loads(build.notebook.read_bytes())
    notebook["cells"].insert(-1, {"cell_type": "code", "source": [fault]})
    process = run_notebook(root, json.dumps(notebook))
    return process, pd.read_csv(root / "working" / "submission.csv", index_col="row_id")


def row_counts(table):
    return table.index.str.rpartition("_").get_level_values(0).value_counts().to_dict()


def ogg_claiming(ogg, samples):
    """With another length in its last page, under a valid checksum."""
    start = ogg.rfind(b"OggS")
    page = bytearray(ogg[start:])
    page[6:14], page[22:26], checksum = samples.to_bytes(8, "little"), bytes(4), 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1) ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = checksum.to_bytes(4, "little")
    return ogg[:start] + page


def test_an_odd_file_costs_at_most_its_own_rows(tmp_path, build, data):
    folder, source = mount(tmp_path, data.root, build.dataset) / "test_soundscapes", data.test_soundscapes()[0]
    ogg, wave = source.read_bytes(), read_audio(source)
    damaged = {
        "empty": b"",
        "text": b"not audio",
        "half": ogg[: len(ogg) // 2],
        "no-last-page": ogg[: ogg.rfind(b"OggS")],
        "cut-in-last-page": ogg[:-10],
        "claims-a-day": ogg_claiming(ogg, 23 * 3600 * RATE_HZ),
        "claims-ages": ogg_claiming(ogg, 2**60),
    }
    for name, content in damaged.items():
        (folder / f"{name}.ogg").write_bytes(content)
    whole = {
        "silent": (0 * wave, RATE_HZ),
        "stereo": (np.stack([wave, wave], 1), RATE_HZ),
        "resampled": (soxr.resample(wave, RATE_HZ, 44_100), 44_100),
        "short": (wave[:-RATE_HZ], RATE_HZ),
        "long": (np.pad(wave, (0, RATE_HZ)), RATE_HZ),
        "infinite": (np.full_like(wave, np.inf), RATE_HZ),
        "deafening": (wave * 1e30, RATE_HZ),
    }
    for name, audio in whole.items():
        soundfile.write(folder / f"{name}.wav", *audio, subtype="FLOAT")

    process, table = run_with(tmp_path, build)
    assert process.returncode == 0, process.stderr
    expected = predict_table(build, data.test_soundscapes())[0]
    assert row_counts(table) == row_counts(expected) | dict.fromkeys(damaged, 48) | dict.fromkeys(whole, 6)
    assert (list(table.columns), np.isfinite(table).all(axis=None)) == (data.classes, True)
    np.testing.assert_allclose(table.loc[expected.index], expected, atol=1e-5)
    for name in ("half", "stereo", "resampled", "short", "long"):
        np.testing.assert_allclose(table.loc[f"{name}_5"], expected.iloc[0], atol=0.02)


HANG = """
import threading
real = {step}
def {step}(path, *rest):
    if path.stem == "soundscape_101":
        threading.Event().wait()
    return real(path, *rest)
"""


@pytest.mark.parametrize("step", ["count_samples", "open_audio"])
def test_a_file_that_hangs_keeps_neither_the_others_nor_the_exit_waiting(tmp_path, build, data, monkeypatch, step):
    monkeypatch.setenv("BIRDCLEF_BUDGET_S", "20")
    monkeypatch.setenv("BIRDCLEF_CORES", "1")
    mount(tmp_path, data.root, build.dataset)
    process, table = run_with(tmp_path, build, HANG.format(step=step))
    assert process.returncode == 0, process.stderr
    assert "soundscape_101.ogg: could not be scored (Hung" in process.stdout
    others = predict_table(build, data.test_soundscapes())[0].filter(regex="_10[023]_", axis=0)
    np.testing.assert_allclose(table.loc[others.index], others, atol=1e-5)


def test_a_thread_that_is_left_busy_in_openvino_does_not_crash_the_exit(tmp_path, build, data, monkeypatch):
    endless = """
real, first = Network.encode, [True]
def encode(network, tiles):
    is_first, first[0] = first[0], False
    while is_first:
        real(network, tiles)
    return real(network, tiles)
Network.encode = encode
"""
    monkeypatch.setenv("BIRDCLEF_BUDGET_S", "15")
    mount(tmp_path, data.root, build.dataset)
    process, _ = run_with(tmp_path, build, endless)
    assert (process.returncode, "(Hung" in process.stdout) == (0, True), process.stderr


def test_the_limit_is_the_competitions_and_counts_from_the_first_cell(tmp_path, build, data):
    mount(tmp_path, data.root, build.dataset)
    process, table = run_with(tmp_path, build, "STARTED -= 115 * 60")
    assert process.returncode == 0, process.stderr
    assert "Dropped for lack of time: 4 of 4 files" in process.stdout
    assert list(table.index) == list(pd.read_csv(data.root / "solution.csv")["row_id"])
    assert np.isfinite(table).all(axis=None)


def test_a_valid_csv_is_there_before_the_first_model_loads(tmp_path, build, data):
    mount(tmp_path, data.root, build.dataset)
    process, table = run_with(tmp_path, build, "def Network(*arguments):\n    os._exit(9)")
    assert (process.returncode, table.shape, np.isfinite(table).all(axis=None)) == (9, (24, len(data.classes)), True)


def test_the_log_names_the_members_that_were_dropped(tmp_path, build, data):
    mount(tmp_path, data.root, build.dataset)
    slow_second_member = """
PLAN["members"] += [PLAN["members"][0] | {"run": "extra", "weight": 2}]
os.environ[CORES_VARIABLE], skipped, real, as_member = "1", [0], time.monotonic, Network.as_member
time.monotonic = lambda: real() + skipped[0]
def slowed(network, weight, *rest):
    def encode(tiles):
        skipped[0] += 50 * 60 * (weight - 1)
        return network.encode(tiles)
    return replace(as_member(network, weight, *rest), encode=encode)
Network.as_member = slowed
timed_crew = lambda started, budget_s: Crew(1, deadline=started + 0.95 * budget_s)
"""
    process, _ = run_with(tmp_path, build, slow_second_member)
    assert process.returncode == 0, process.stderr
    assert re.findall("Dropped for lack of time: (.*) on [12] of 4 files", process.stdout) == ["member 2 (extra)"]
