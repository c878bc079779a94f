import shutil
from functools import partial
from pathlib import Path

import pytest

from kit.data.resources import SHIPPED
from kit.plan.cost import Timings
from kit.plan.speed import Speed, kaggle_slowdown, keep_reading
from kit.ship import dry_run
from kit.ship.execute import Execution


def test_reports_time_memory_and_the_projection(birdclef, build, data):
    result = birdclef("dry-run", build.folder, "--data", data.root, "--out", "out.csv", "--json")
    report = result.json
    assert (result.code, report["files"], report["degraded"]) == (0, 4, False)
    assert report["projected_seconds"] > report["seconds"] > 0
    assert 50 < report["peak_memory_mb"] < 1000
    assert birdclef("score", "out.csv", data.root / "solution.csv", "--json").json["score"] > 0.85


def test_the_projection_scales_the_scoring_to_the_hidden_set_and_to_kaggles_cpu(build, data, monkeypatch):
    execution = Execution(12, 100, files=4, windows=480, scoring_seconds=10, unreadable=[], out_of_time=0)
    monkeypatch.setattr(dry_run, "execute_notebook", lambda *arguments: execution)
    for gflops, slowdown in ((60, 1), (360, 3)):
        monkeypatch.setattr(dry_run, "measure", partial(Timings, speed=speed(gflops, 900), models=[]))
        assert dry_run.dry_run(build, data).projected_seconds == pytest.approx(slowdown * (2 + 10 * 110))


def speed(gflops, spectrograms_per_s):
    return Speed(gflops=gflops, spectrograms_per_s=spectrograms_per_s)


@pytest.mark.parametrize(
    ("readings", "slowdown"),
    [([(400, 2000)], 0.5), ([(100, 250)], 4), ([(10, 1000)] * 4 + [(100, 1000)] * 3, 2), ([(100, 999), (50, 999)], 4)],
)
def test_recent_commit_runs_replace_the_assumed_speed_by_their_slower_part(readings, slowdown):
    for version, reading in enumerate(readings):
        keep_reading(f"owner/slug/{version}", f"Ready\nCPU speed: {speed(*reading).model_dump_json()}\nDone\n")
    assert kaggle_slowdown(speed(200, 1000)).factor == pytest.approx(1.1 * slowdown)


def test_submit_runs_a_dry_run_only_if_none_has_passed(birdclef, build):
    command = ["submit", build.folder, "--leaderboard", "local", "--again"]
    birdclef("dry-run", build.folder, "--budget", "0.01s")
    assert "Running the notebook" in birdclef(*command).err
    assert "Running the notebook" not in birdclef(*command).err


def test_uses_other_soundscapes_when_there_is_no_test_audio(birdclef, build, own_data):
    shutil.rmtree(own_data.root / "test_soundscapes")
    assert birdclef("dry-run", build.folder, "--data", own_data.root, "--json").json["files"] == 2


def test_fails_with_a_whole_csv_when_the_budget_runs_out(birdclef, build):
    result = birdclef("dry-run", build.folder, "--budget", "0.01s", "--out", "out.csv", "--json")
    assert (result.code, result.json["degraded"]) == (1, True)
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 4 * 6


def test_a_projection_that_does_not_fit_fails_and_stops_a_submission(birdclef, build, data, home):
    rules = (SHIPPED / "datasets_meta" / "birdclef-2024.toml").read_text()
    Path("huge.toml").write_text(rules.replace("test_files = 1100", "test_files = 100_000_000"))
    assert birdclef("dry-run", build.folder, "--competition", "huge.toml").code == 2
    birdclef("build", home / "plan.toml", "--data", data.root, "--competition", "huge.toml")
    result = birdclef("dry-run", "--json")
    assert (result.code, result.json["degraded"]) == (1, False)
    assert "does not fit" in birdclef("submit", "--leaderboard", "local").err
    assert not list(Path(".birdclef/ledger").glob("*.json"))


def test_it_is_the_built_notebook_that_runs(birdclef, build, data):
    shutil.copytree(build.folder, "build")
    notebook = Path("build/notebook.ipynb")
    notebook.write_text(notebook.read_text().replace("write_submission(PLAN, STARTED)", "1 / 0"))
    result = birdclef("dry-run", "build", "--data", data.root)
    assert (result.code, "ZeroDivisionError" in result.err) == (1, True)
