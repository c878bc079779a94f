import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kit.plan.plan import Plan, PlanMember, write_plan
from kit.runtime.ensemble import score_files
from kit.runtime.network import Network
from kit.runtime.rows import score_table
from kit.ship.build import open_build
from kit.ship.builder import make_build
from kit.ship.predict import predict_table


def build_of(data, out, *members):
    write_plan(Plan(members=[PlanMember(run=run.folder, weight=weight) for run, weight in members]), Path("plan.toml"))
    return make_build(Path("plan.toml"), data, Path(out))


def test_a_blend_in_openvino_equals_the_blend_of_torchs_validation_scores(data, run, folded_run):
    blend = build_of(data, "build", (run, 3), (folded_run, 1))
    table, _ = predict_table(blend, data.labelled_soundscapes.paths)
    a, b = (pd.read_csv(each.folder / "soundscapes.csv", index_col=0) for each in (run, folded_run))
    np.testing.assert_allclose(table, 0.75 * a + 0.25 * b, atol=1e-4)


def test_a_new_blend_changes_only_the_notebook(data, run, folded_run):
    first, second = (build_of(data, f"build{weight}", (run, weight), (folded_run, 1)) for weight in (1, 2))
    assert first.record.manifest_sha256 == second.record.manifest_sha256
    assert first.notebook.read_bytes() != second.notebook.read_bytes()
    top = sorted(path.name.replace("-", " ").split()[-2:][0] for path in first.dataset.iterdir())
    assert top == ["cp312", "cp313", "manifest.json", "models"]


def test_the_heaviest_then_the_best_validated_run_leads_and_further_folds_come_last(data, run, folded_run):
    assert run.record.metrics.soundscape_auc > folded_run.record.metrics.soundscape_auc
    for weight, order in ((1, "abb"), (2, "bab")):
        members = build_of(data, "build", (folded_run, weight), (run, 1)).record.members
        assert "".join(member.run for member in members) == order


def test_a_listed_order_is_the_guards_and_only_the_folds_in_use_are_uploaded(data, run, folded_run):
    members = [PlanMember(run=folded_run.folder, folds=1, shifted=True), PlanMember(run=run.folder, weight=2)]
    write_plan(Plan(members=members, guard_order="listed"), Path("plan.toml"))
    made = make_build(Path("plan.toml"), data, Path("build"), wheels=False)
    assert [(m.run, m.weight, m.shifted) for m in made.record.members] == [
        ("b", 0.5, False),
        ("a", 2, False),
        ("b", 0.5, True),
    ]
    assert len(list(made.dataset.glob("models/*"))) == 2


def test_columns_follow_the_datas_class_order(build, own_data, data, run):
    own_data.sample_path.write_text(f"row_id,{','.join(data.classes[:0:-1])}\n")
    audio = data.test_soundscapes()[:1]
    table, _ = predict_table(build_of(own_data, "build", (run, 1)), audio)
    pd.testing.assert_frame_equal(table, predict_table(build, audio)[0].iloc[:, :0:-1])


@pytest.mark.parametrize("notes", [Path("build/notes.txt"), Path("build/dataset/notes.txt")])
def test_building_never_removes_a_users_file(birdclef, build, data, home, notes):
    shutil.copytree(build.folder, "build")
    notes.write_text("mine")
    result = birdclef("build", home / "plan.toml", "--data", data.root, "--out", "build")
    assert (result.code, "notes.txt" in result.err, notes.read_text()) == (2, True, "mine")


def test_a_failed_build_leaves_the_earlier_one_whole(birdclef, build, data, home, monkeypatch):
    shutil.copytree(build.folder, "build")
    shutil.copytree(home / "cache" / "models", "cache/models")
    monkeypatch.setenv("BIRDCLEF_CACHE", "cache")
    monkeypatch.setenv("PIP_FIND_LINKS", "cache")
    result = birdclef("build", home / "plan.toml", "--data", data.root, "--out", "build")
    assert (result.code, "--no-wheels" in result.err) == (1, True)
    assert birdclef("predict", "build", data.test_soundscapes()[0], "--out", "out.csv").code == 0
    assert sorted(path.name for path in Path().iterdir()) == ["build", "cache", "out.csv"]


@pytest.mark.parametrize("out", ["solution.csv", "test_soundscapes/soundscape_100.ogg", "train_audio"])
def test_no_output_replaces_a_file_of_another_kind(birdclef, build, run, own_data, out):
    audio = own_data.test_soundscapes()[1]
    for command in (["predict", build.folder, audio], ["dry-run", build.folder], ["plan", run.folder]):
        result = birdclef(*command, "--out", own_data.root / out)
        assert (result.code, "Choose another --out" in result.err) == (2, True)


def test_changed_weights_are_refused(birdclef, run, data):
    shutil.copytree(run.folder, "run")
    Path("run/model-0.safetensors").write_text("cut short")
    Path("plan.toml").write_text('[[members]]\nrun = "run"')
    result = birdclef("build", "--data", data.root)
    assert (result.code, "model-0.safetensors" in result.err) == (2, True)


def test_predict_keeps_the_good_files_rows_and_names_the_bad(birdclef, build, own_data):
    own_data.test_soundscapes()[0].write_text("broken")
    result = birdclef("predict", build.folder, own_data.root / "test_soundscapes", "--out", "out.csv")
    assert (result.code, "soundscape_100.ogg" in result.err, len(pd.read_csv("out.csv"))) == (2, True, 18)


@pytest.mark.parametrize(("inputs", "cause"), [(["nowhere"], "no such file"), (["."], "holds no audio")])
def test_predict_refuses_inputs_that_would_give_a_wrong_table(birdclef, build, data, inputs, cause):
    result = birdclef("predict", build.folder, *(data.root / "train_audio" / name for name in inputs), "--out", "o.csv")
    assert (result.code, cause in result.err) == (2, True)


def test_predict_reads_real_files_of_other_formats(birdclef, build, real_data):
    assert birdclef("predict", build.folder, real_data / "odd-audio", "--out", "out.csv").code == 0
    table = pd.read_csv("out.csv", index_col=0)
    assert {"field_0.4s_5", "field_48k_5", "speech_48k_5", "field_96k_24bit_5"} <= set(table.index)
    assert np.isfinite(table).all(axis=None)


def test_a_build_of_release_0_1_still_predicts(build, data):
    """It has no `original` in its record, and neither `reach` nor `margin_s` in a model's card."""
    old = shutil.copytree(build.folder, Path("old"))
    record = json.loads((old / "build.json").read_text())
    del record["members"][0]["original"]
    (old / "build.json").write_text(json.dumps(record))
    folder = old / "dataset/models" / open_build(old).record.members[0].model
    card = json.loads((folder / "model.json").read_text())
    del card["reach"], card["mel"]["margin_s"]
    (folder / "model.json").write_text(json.dumps(card))
    members = [Network(folder, data.classes).as_member()]
    table = score_table(score_files(data.test_soundscapes(), members), members, data.classes)
    pd.testing.assert_frame_equal(table, predict_table(build, data.test_soundscapes())[0])
