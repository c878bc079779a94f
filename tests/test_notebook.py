import ast
import os
import shutil
import sys
import zipfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from kaggle_inputs import mount, run_notebook

from kit.data.taxa import read_taxa
from kit.plan.design import Design, Seat, as_candidates
from kit.plan.plan import Plan, PlanMember, write_plan
from kit.plan.post import Post
from kit.plan.sources import gather_evidence
from kit.plan.trial import Trial
from kit.runtime.errors import KitError
from kit.runtime.mounts import provide_package
from kit.ship.builder import make_build
from kit.ship.notebook import notebook_script, render_notebook, runtime_cells
from kit.ship.predict import predict_table
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe


@pytest.fixture(scope="module")
def predicted(build, data):
    return predict_table(build, data.test_soundscapes())[0]


def submission(root, build, **options):
    process = run_notebook(root, build.notebook.read_text(encoding="utf-8"), **options)
    assert process.returncode == 0, process.stderr
    return pd.read_csv(root / "working" / "submission.csv", index_col="row_id")


def assert_same_scores(table, expected):
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, check_index_type=False, atol=1e-5)


@pytest.mark.parametrize("newer_layout", [True, False])
def test_gives_the_scores_of_predict_in_both_layouts(tmp_path, build, data, predicted, newer_layout):
    mount(tmp_path, data.root, build.dataset, newer_layout)
    assert_same_scores(submission(tmp_path, build), predicted)


def test_smoothing_mixes_neighbours_within_each_file_only(birdclef, tmp_path, run, data, predicted):
    birdclef("plan", run.folder, "--data", data.root, "--precision", "f32", "--smoothing", "0.2")
    smoothing = make_build(tmp_path / "plan.toml", data, tmp_path / "build")
    kernel = 0.6 * np.eye(6) + 0.2 * (np.eye(6, k=1) + np.eye(6, k=-1) + np.diag([1, 0, 0, 0, 0, 1]))
    expected = np.kron(np.eye(4), kernel) @ predicted.to_numpy()
    mount(tmp_path, data.root, smoothing.dataset)
    for table in (submission(tmp_path, smoothing), predict_table(smoothing, data.test_soundscapes())[0]):
        np.testing.assert_allclose(table, expected, atol=1e-5)


def test_the_notebook_gives_the_scores_that_the_planner_judged(tmp_path, own_data, run, folded_run, recipe_path):
    """With a run that knows two classes, folds, a shifted pass and every step."""
    sample, labels = own_data.sample_path.read_text(), own_data.root / "train_soundscape_labels.csv"
    own_data.sample_path.write_text("row_id,piper1,riser1\n")
    barely = load_recipe(str(recipe_path), ["train.epochs=1", "train.samples_per_epoch=8"])
    runs = [run, folded_run, train_run(barely, replace(own_data), tmp_path / "two")]
    own_data.sample_path.write_text(sample)
    (own_data.root / "taxonomy.csv").write_text("primary_label,class_name\nticker1,Insecta\n")
    for old, new in (("soundscape_200", "A_20250101_060000"), ("soundscape_201", "B_20250101_220000")):
        labels.write_text(labels.read_text().replace(old, new))
        (own_data.root / "train_soundscapes" / f"{old}.ogg").rename(own_data.root / "train_soundscapes" / f"{new}.ogg")
    shutil.rmtree(own_data.root / "test_soundscapes")
    shutil.copytree(own_data.root / "train_soundscapes", own_data.root / "test_soundscapes")

    post = Post(blend="logit", boost=0.4, file_mean=0.2, smoothing=[1, 4, 2], taxon_smoothing={"Insecta": 0.5})
    design = Design((Seat(0, 3, shifted=True), Seat(1, 1), Seat(2, 2)), post)
    trial = Trial(gather_evidence(runs, own_data), as_candidates(runs, own_data.classes), read_taxa(own_data))
    members = [PlanMember(run=runs[s.number].folder, weight=s.weight, shifted=s.shifted) for s in design.seats]

    def built(**more):
        write_plan(Plan(**post.post_settings(), **more, members=members), tmp_path / "plan.toml")
        return make_build(tmp_path / "plan.toml", own_data, tmp_path / "build", wheels=False)

    without_prior = predict_table(built(), own_data.test_soundscapes())[0]
    np.testing.assert_allclose(without_prior, trial.scores(design, trial.whole), atol=1e-4)
    mount(tmp_path, own_data.root, (made := built(prior=0.4)).dataset)
    assert_same_scores(table := submission(tmp_path, made), predict_table(made, own_data.test_soundscapes())[0])
    assert (table - without_prior).abs().max(axis=None) > 0.01


@pytest.mark.skipif("BIRDCLEF_TEST_PYTHON" not in os.environ, reason="set BIRDCLEF_TEST_PYTHON, as .ci/run does")
def test_gives_them_on_kaggles_python_with_the_real_wheels(tmp_path, build, data, predicted, monkeypatch):
    monkeypatch.setenv("BIRDCLEF_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.delenv("PIP_FIND_LINKS")
    real = make_build(build.recorded_path(build.record.plan), data, tmp_path / "build")
    mount(tmp_path, data.root, real.dataset)
    assert_same_scores(submission(tmp_path, real, python=os.environ["BIRDCLEF_TEST_PYTHON"]), predicted)


@pytest.mark.parametrize("has_soundscapes", [True, False])
def test_a_commit_run_tries_the_models_and_writes_the_samples_rows(tmp_path, build, data, has_soundscapes):
    competition = mount(tmp_path, data.root, build.dataset, hidden=False)
    for name in [] if has_soundscapes else data.competition.layout.soundscapes:
        shutil.rmtree(competition / name)
    table, sample = submission(tmp_path, build), pd.read_csv(data.sample_path, index_col="row_id")
    assert (list(table.index), list(table.columns)) == (list(sample.index), list(sample.columns))
    assert ((table > 0) & (table < 1)).all(axis=None)


def test_follows_a_full_sample_and_a_damaged_file_costs_only_its_rows(tmp_path, build, data, predicted):
    competition = mount(tmp_path, data.root, build.dataset)
    expected = predicted.iloc[::-1, ::-1]
    expected.to_csv(competition / "sample_submission.csv")
    (competition / "test_soundscapes" / "soundscape_103.ogg").write_bytes(b"")
    table = submission(tmp_path, build)
    assert_same_scores(table[6:], expected[6:])
    assert list(table.index) == list(expected.index)
    assert np.isfinite(table).all(axis=None)


@pytest.mark.parametrize(
    ("pattern", "text", "cause"),
    [
        ("datasets/*/*/models/*/encoder.bin", "changed", "hash is not the manifest's"),
        ("datasets/*/*/*cp313*.whl", "", "whl: missing, or its hash"),
        ("datasets/*/*/manifest.json", '{"files": {}}', "no dataset has"),
        ("competitions/*/sample_submission.csv", "row_id,dodo\n", "do not know ['dodo']"),
    ],
)
def test_wrong_inputs_fail_the_commit_run(tmp_path, build, data, pattern, text, cause):
    mount(tmp_path, data.root, build.dataset, hidden=False)
    next((tmp_path / "input").glob(pattern)).write_text(text)
    process = run_notebook(tmp_path, build.notebook.read_text(encoding="utf-8"))
    assert process.returncode == 1
    assert cause in process.stderr
    assert not (tmp_path / "working" / "submission.csv").exists()


def test_another_version_of_openvino_is_unpacked_from_its_wheel(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KitError, match=r"no openvino 1\.0 wheel"):
        provide_package(tmp_path.iterdir(), "openvino", "1.0")
    tag = f"cp3{sys.version_info.minor}"
    with zipfile.ZipFile(tmp_path / f"openvino-1.0-7-{tag}-{tag}-any.whl", "w") as wheel:
        wheel.writestr("openvino/__init__.py", "")
    provide_package(tmp_path.iterdir(), "openvino", "1.0")
    assert os.listdir(sys.path[0]) == ["openvino"]  # noqa: PTH208


def test_the_runtimes_modules_can_share_one_namespace():
    nodes = [node for cell in runtime_cells() for node in ast.parse(cell).body]
    names = [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [target.id for node in nodes if isinstance(node, ast.Assign) for target in node.targets]
    assert Counter(names).most_common(1)[0][1] == 1


def test_users_text_stays_text_in_plain_python(tmp_path):
    plan = {"classes": ['"""\n!ls\n%time', "# %% x", "é\\'"]}
    (tmp_path / "n.ipynb").write_text(render_notebook(plan), encoding="utf-8")
    script = notebook_script(tmp_path / "n.ipynb")
    assignments = [node for node in ast.parse(script).body if ast.unparse(node).startswith("PLAN =")]
    assert [ast.literal_eval(node.value) for node in assignments] == [plan]
    assert not any(line.lstrip().startswith(("!", "%")) for line in script.splitlines())
