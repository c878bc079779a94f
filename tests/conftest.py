"""One generated competition, run and build for the whole suite. Nothing here needs the network."""

import json
import os
import shutil
import sys
import zipfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import pytest
from hypothesis import settings
from loopback_kaggle import LoopbackKaggle

from kit.cli.app import main
from kit.data.competition import load_competition
from kit.data.folder import DataFolder
from kit.data.synthetic import generate_competition
from kit.plan import tariff
from kit.plan.cost import ModelCost, Timings, measure
from kit.plan.machine import kaggle_machine
from kit.plan.plan import Plan, PlanMember, write_plan
from kit.ship.builder import make_build
from kit.ship.dry_run import dry_run
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

TINY_RECIPE = """
[model]
backbone = "test_resnet"
pretrained = false
drop_stages = 2
width = 32
context = 1

[mel]
n_mels = 32
hop = 1000
fmin_hz = 300

[train]
epochs = 12
samples_per_epoch = 96
batch_size = 8
lr = 3e-3
"""


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("kit é")


@pytest.fixture(scope="session", autouse=True)
def offline(home):
    """A cache of the suite's own, and stand-in wheels for pip to download."""
    machine, links = kaggle_machine(), home / "links"
    links.mkdir()
    wheels = [("openvino", machine.openvino, "cp{0}-cp{0}".format(each.replace(".", ""))) for each in machine.pythons]
    for name, version, tag in [*wheels, *((*package, "py3-none") for package in machine.trees.items())]:
        with zipfile.ZipFile(links / f"{name}-{version}-{tag}-{machine.platform}.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIRDCLEF_CACHE", str(home / "cache"))
        patch.setenv("PIP_NO_INDEX", "1")
        patch.setenv("PIP_FIND_LINKS", links.as_uri())
        yield


@pytest.fixture(scope="session", autouse=True)
def speed_measured_once():
    """Or each dry run in this process would start two more to time the same CPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kit.ship.dry_run.measure", cache(measure))
        yield


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data(home):
    generate_competition(home / "data", load_competition(), clips_per_species=4, test_files=4, windows=6)
    return DataFolder(home / "data", load_competition())


@pytest.fixture
def own_data(data, tmp_path):
    """A copy that a test may damage."""
    return DataFolder(shutil.copytree(data.root, tmp_path / "data"), data.competition)


@pytest.fixture(scope="session")
def recipe_path(home):
    (home / "tiny.toml").write_text(TINY_RECIPE)
    return home / "tiny.toml"


@pytest.fixture(scope="session")
def run(home, data, recipe_path):
    return train_run(load_recipe(str(recipe_path)), data, home / "runs" / "a")


@pytest.fixture(scope="session")
def folded_run(home, data, recipe_path):
    """Barely trained, with two folds, no context and another spectrogram."""
    changes = ["train.folds=2", "train.epochs=1", "train.samples_per_epoch=8", "model.context=0", "mel.hop=1024"]
    return train_run(load_recipe(str(recipe_path), changes), data, home / "runs" / "b")


@pytest.fixture(scope="session")
def build(home, data, run):
    write_plan(Plan(members=[PlanMember(run=run.folder)]), home / "plan.toml")
    return make_build(home / "plan.toml", data, home / "build")


@pytest.fixture
def known_costs(monkeypatch, tmp_path):
    """On a machine twice as fast as Kaggle's, so that a plan does not hang on a clock. Lists the models timed."""
    cost, timed = ModelCost(load_s=1, decoding_s=0.0005, spectrogram_s=0.001, network_s=0.01), []

    def measure(models=(), *rest):
        timed.extend(models)
        return Timings(speed={"gflops": 240, "spectrograms_per_s": 1}, models=[cost] * len(models))

    monkeypatch.setattr(tariff, "measure", measure)
    monkeypatch.setattr(tariff, "cache_folder", lambda: tmp_path / "timings")
    return timed


@pytest.fixture
def kaggle(tmp_path, data):
    with LoopbackKaggle(tmp_path / "kaggle", data.root) as server:
        yield server


@pytest.fixture(scope="session")
def rehearsed_state(home, build, data):
    dry_run(build, data, state=home / "state")
    return home / "state"


@pytest.fixture
def submit(kaggle, build, rehearsed_state):
    """`birdclef submit` of a build that has passed its dry run, to a server that only pretends to run it."""
    shutil.copytree(rehearsed_state, ".birdclef")
    kaggle.runs_notebooks = False
    return partial(kaggle.command, "submit", build.folder)


@pytest.fixture(scope="session")
def real_data():
    """A folder of real recordings and tables, for the tests that need some."""
    folder = Path(os.environ.get("BIRDCLEF_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data; set BIRDCLEF_TEST_DATA")
    return folder


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def birdclef(capsys, monkeypatch):
    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["birdclef", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code, *capsys.readouterr())

    return invoke
