"""Other people's machines: an installed wheel, full and read-only disks, Ctrl-C, pipes, and no symbolic links."""

import errno
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from kit.data import progress
from kit.data.catalogue import read_catalogue
from kit.data.crops import CropReader
from kit.data.messages import show_messages
from kit.data.staging import staged_folder
from kit.plan.plan import Plan, PlanMember, write_plan
from kit.ship.execute import execute_notebook
from kit.train.samples import Samples

CHECKOUT = Path(__file__).parents[1]
NOTEBOOK_BACKEND = "module://matplotlib_inline.backend_inline"  # which a cell hands to its commands


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_wheel_alone_runs_the_demo_to_a_score_and_a_probe_report():
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(Path.cwd()), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(site := Path("site é").absolute())

    def python(*arguments):
        variables = os.environ | {"PYTHONPATH": str(site), "MPLBACKEND": NOTEBOOK_BACKEND}
        return subprocess.run([sys.executable, *arguments], env=variables, capture_output=True, check=True)

    assert b"shipped" in python("-c", "from kit.data.resources import SHIPPED; print(ascii(SHIPPED))").stdout
    first = python("-m", "kit.cli", "demo", "ma démo")
    assert all(words in first.stdout for words in (b"synthetic", b"birdclef submit", b"4 of 4 submissions are scored"))
    assert not any(noise in first.stdout + first.stderr for noise in (b"\x1b", b"leaked", b"Warning"))
    again = json.loads(python("-m", "kit.cli", "demo", "ma démo", "--json").stdout)
    assert again["public_score"] > 0.9
    assert [group["auc"] > 0.8 for group in again["groups"]] == [True] * 3
    python("-m", "kit.cli", "probe", "report", "ma démo/campaign", "--leaderboard", "local")
    assert Path("ma démo/campaign/report.png").is_file()


@pytest.fixture
def with_room(birdclef):
    """A command whose files cannot grow past a size."""
    resource = pytest.importorskip("resource")

    def invoke(size, *arguments):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            return birdclef(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return invoke


def test_a_full_disk_keeps_the_earlier_table_and_build(birdclef, with_room, data, run):
    write_plan(Plan(members=[PlanMember(run=run.folder)]), Path("plan.toml"))
    commands = {
        "build": ["build", "--data", data.root, "--no-wheels"],
        "out.csv": ["predict", "build", *data.test_soundscapes(), "--out", "out.csv"],
    }
    for name, command in commands.items():
        assert birdclef(*command).code == 0
        before, result = contents("."), with_room(1000, *command)
        assert (result.code, f"{name}: " in result.err, "Make room" in result.err) == (1, True, True)
        assert contents(".") == before


@pytest.mark.parametrize("size", [1000, 100_000])
def test_a_full_disk_leaves_no_half_model_in_the_cache(birdclef, with_room, data, run, monkeypatch, size):
    monkeypatch.setenv("BIRDCLEF_CACHE", "cache")
    write_plan(Plan(members=[PlanMember(run=run.folder)]), Path("plan.toml"))
    result = with_room(size, "build", "--data", data.root, "--no-wheels")
    assert (result.code, "Make room" in result.err) == (1, True)
    assert not any(contents("cache").values())


def test_the_demo_leaves_no_half_folder_of_data(with_room):
    assert "Make room" in with_room(10_000, "demo", "demo").err
    assert list(contents(".")) == [Path("demo/birdclef.toml")]


def test_training_goes_on_once_there_is_room(birdclef, with_room, data, recipe_path):
    command = ["train", recipe_path, "--data", data.root, "--out", "run", "--set=train.epochs=1"]
    assert "checkpoint-0.safetensors: " in with_room(100_000, *command).err
    assert "not finished" in birdclef("plan", "run", "--data", data.root).err
    assert birdclef(*command).code == 0


def test_ctrl_c_between_two_renames_keeps_the_old_folder(monkeypatch):
    Path("out").mkdir()
    Path("out/old").touch()
    rename = Path.rename

    def interrupted(path, target):
        if path.name == "new":
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt), staged_folder(Path("out")):
        pass
    assert list(contents(".")) == [Path("out/old")]


def test_a_place_that_cannot_be_written_is_refused_before_the_work(birdclef, build, data, monkeypatch):
    monkeypatch.setattr("kit.ship.predict.predict_table", None)
    Path("file").touch()
    result = birdclef("predict", build.folder, data.test_soundscapes()[0], "--out", "file/out.csv")
    assert (result.code, "cannot be written" in result.err) == (2, True)


@pytest.mark.parametrize(
    "command",
    ["check --data locked", "dry-run locked", "plan locked --data {data}", "predict {build} locked/a.ogg --out o.csv"],
)
def test_a_folder_that_may_not_be_entered_is_not_called_missing(birdclef, build, data, monkeypatch, command):
    """Simulated, since root may enter any."""
    Path("locked").mkdir()
    stat = os.stat

    def refusing(path, **options):
        if "locked" in Path(str(path)).parts[:-1]:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", refusing)
    result = birdclef(*(word.format(data=data.root, build=build.folder) for word in command.split()))
    assert (result.code, "Change its permissions" in result.err) == (2, True), result.err


def test_the_notebook_runs_without_symbolic_links_and_leaves_the_data_alone(build, data, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EPERM, "A required privilege is not held by the client")

    before = contents(data.root)
    execute_notebook(build, data, data.test_soundscapes(), 600, Path("linked.csv"))
    monkeypatch.setattr(Path, "symlink_to", refuse)
    execute_notebook(build, data, data.test_soundscapes(), 600, Path("copied.csv"))
    assert Path("copied.csv").read_bytes() == Path("linked.csv").read_bytes()
    assert contents(data.root) == before


def test_samples_reach_a_loader_that_is_not_forked(data, run):
    samples = Samples(read_catalogue(data).recordings, data.classes, CropReader(), run.recipe)
    copy = pickle.loads(pickle.dumps(samples))
    assert copy.collate([copy[3]]).wave_t.equal(samples.collate([samples[3]]).wave_t)


def test_a_pipe_with_few_letters_gets_the_result(build, data):
    command = [sys.executable, "-m", "kit.cli", "predict", build.folder, data.test_soundscapes()[0], "--out", "鳥.csv"]
    result = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert result.stdout.startswith(b"Wrote 6 rows")


def test_long_work_tells_a_pipe_the_time_left(capsys, monkeypatch):
    show_messages()
    clock = iter(range(0, 1000, 20))
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": clock.__next__}))
    assert list(progress.track(range(4), "Scoring", 14, completed=2)) == [0, 1, 2, 3]
    assert capsys.readouterr().err == "Scoring: 4 of 14, about 3 min left\nScoring: 6 of 14, about 3 min left\n"
