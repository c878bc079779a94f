import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from kaggle_inputs import mount, run_notebook
from local_days import next_day
from loopback_kaggle import lose_reply

from kit.data.folder import DataFolder
from kit.data.metrics import class_aucs
from kit.plan.plan import Plan, PlanMember, write_plan
from kit.probe import outlook
from kit.probe.campaign import open_campaign
from kit.probe.groups import make_groups
from kit.runtime.errors import InputError
from kit.ship.builder import make_build
from kit.ship.leaderboard import Verdict
from kit.ship.ledger import Ledger
from kit.ship.local_board import LocalBoard
from kit.ship.predict import predict_table

GROUPS = "species,group\nriser1,sliding\nfaller1,sliding\nhooter1,$low$\npiper1,$low$\n"
RUN = ["probe", "run", "campaign", "--leaderboard", "local", "--json"]


@pytest.fixture
def plan(birdclef, build, rehearsed_state):
    shutil.copytree(rehearsed_state, ".birdclef")
    Path("groups.csv").write_text(GROUPS)

    def invoke(*options, of=build.folder):
        return birdclef("probe", "plan", of, "--groups", "groups.csv", "--json", *options)

    return invoke


def true_aucs(build, data):
    aucs = class_aucs(LocalBoard(data).public, predict_table(build, data.test_soundscapes())[0])
    return [aucs.filter(own) for own in open_campaign(Path("campaign")).record.groups.values()]


def test_a_campaign_over_three_days_reuses_the_plain_score_and_outlives_its_build(plan, birdclef, build, data):
    own = make_build(build.recorded_path(build.record.plan), data, Path("build"))
    birdclef("submit", "build", "--leaderboard", "local")
    outlook = plan("--submissions", "5", "--leaderboard", "local", of="build").json
    assert (outlook["reused"], outlook["days"], [g["name"] for g in outlook["groups"]]) == (
        1,
        1,
        ["sliding", "$low$", "other"],
    )
    assert all(group["too_small"] for group in outlook["groups"])
    shutil.rmtree(own.folder)

    for remaining in (3, 1, 0):
        assert [birdclef(*RUN, "--keep-free", "3").json["remaining"] for _ in range(2)] == [remaining] * 2
        report = birdclef("probe", "report", "--json").json
        assert (report["scored"], report["recombined"] is None) == (5 - remaining, remaining == 3)
        next_day()
    assert len({entry.notebook_sha256 for entry in Ledger().entries()}) == len(Ledger().entries()) == 5
    assert len(birdclef("finals", "--leaderboard", "local", "--json").json["submissions"]) == 1
    assert plan("--submissions", "4").code == 2

    scored = sum(map(len, truths := true_aucs(build, data)))
    for group, truth in zip(report["groups"], truths, strict=True):
        assert group["bounds"][0] <= (truth - 0.5).sum() / scored <= group["bounds"][1]
        assert truth.empty or group["low"] <= truth.mean() <= group["high"]
    shutil.rmtree(".birdclef")
    assert birdclef("probe", "report", "--json").json == report
    assert Path(report["plot"]).read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def scripted_board(monkeypatch):
    """The local board gives these verdicts in turn, and runs no notebook."""
    verdicts = []
    monkeypatch.setattr(LocalBoard, "_judge", lambda self, build: verdicts.pop(0))
    return lambda *texts: verdicts.extend(Verdict(public_score=t) if t[0] == "0" else Verdict(error=t) for t in texts)


def test_a_failed_probe_stops_the_day_and_is_tried_once_more_but_no_scored_one_is(plan, birdclef, scripted_board):
    plan()
    scripted_board("0.80", "timed out", "timed out", "0.60", "0.60")
    assert [birdclef(*RUN).code for _ in range(3)] == [1, 1, 1]
    assert [entry.state for entry in Ledger().entries()] == ["scored", "failed", "failed"]
    assert birdclef(*RUN, "--again").json == {"scored": 3, "pending": 0, "remaining": 0}
    assert birdclef(*RUN).code == 0 and len(Ledger().entries()) == 5


def test_contradicting_scores_give_no_numbers(plan, birdclef, scripted_board):
    plan("--design", "masks", "--submissions", "4")
    scripted_board("0.70", "0.60", "0.60", "0.60")
    birdclef(*RUN)
    result = birdclef("probe", "report")
    assert (result.code, "contradict" in result.err, result.out) == (1, True, "")


def test_two_builds_are_compared_group_by_group_at_the_decimals_shown(plan, birdclef, scripted_board, data, run):
    write_plan(Plan(members=[PlanMember(run=run.folder)], boost=0.4), Path("plan.toml"))
    make_build(Path("plan.toml"), data, Path("build"), wheels=False)
    plan("--design", "masks", "--out", "before")
    plan("--design", "masks", of="build")
    scripted_board("0.5500", "0.6000", "0.5000", "0.6000", "0.6000", "0.4900")
    birdclef("probe", "run", "before", "--leaderboard", "local")
    next_day()
    birdclef(*RUN)
    report = birdclef("probe", "report", "before", "--absent", "0", "--json").json
    assert (report["decimals"], report["groups"][2]["note"]) == (4, "absent or no signal")
    groups = birdclef("probe", "compare", "before", "campaign", "--plot", "p.svg", "--json").json["groups"]
    assert [group["verdict"] for group in groups] == ["better", "cannot tell", "worse"]
    assert (groups[0]["change"], groups[0]["ratio"]) == pytest.approx((0.15, 2), abs=0.002)


def test_on_kaggle_a_probe_uploads_no_model_and_a_lost_reply_repeats_none(plan, kaggle):
    plan()
    kaggle.runs_notebooks, kaggle.allowance = False, 2
    kaggle.faults["CreateCodeSubmission"] = [lambda real, request: real(request), lose_reply]
    assert json.loads(kaggle.command("probe", "run", "--json").stdout)["remaining"] == 1
    kaggle.allowance = 5
    assert json.loads(kaggle.command("probe", "run", "--json").stdout) == {"scored": 3, "pending": 0, "remaining": 0}
    assert (len(kaggle.datasets), len(kaggle.submissions), len({kernel["text"] for kernel in kaggle.kernels})) == (
        1,
        3,
        3,
    )


def test_a_probe_that_the_guard_cuts_short_writes_no_submission(plan, tmp_path, data, monkeypatch):
    plan()
    monkeypatch.setenv("BIRDCLEF_BUDGET_S", "1")
    with open_campaign(Path("campaign")).submission(1) as probe:
        mount(tmp_path, data.root, probe.dataset)
        process = run_notebook(tmp_path, probe.notebook.read_text(encoding="utf-8"))
    assert (process.returncode, "cut short" in process.stderr) == (1, True)
    assert not (tmp_path / "working" / "submission.csv").exists()


def test_a_build_with_little_time_to_spare_is_not_probed(plan, monkeypatch):
    projection = outlook.project_rehearsed
    monkeypatch.setattr(outlook, "project_rehearsed", lambda *given: replace(projection(*given), seconds=110 * 60))
    result = plan()
    assert (result.code, "--budget 96m" in result.err, Path("campaign").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("row", "named"), [("dodo,x", "line 6: 'dodo'"), ("riser1,sliding", "line 6: riser1 is listed twice")]
)
def test_an_unknown_or_repeated_species_is_named(plan, row, named):
    Path("groups.csv").write_text(GROUPS + row)
    result = plan()
    assert (result.code, named in result.err) == (2, True)


def test_groups_by_each_measure(build, own_data):
    metadata = pd.read_csv(own_data.root / "train_metadata.csv")[2:]
    latitude = metadata["primary_label"].map({"riser1": 10.3, "faller1": 50, "piper1": 51, "ticker1": 10.3})
    metadata.assign(latitude=latitude, longitude=77).to_csv(own_data.root / "train_metadata.csv", index=False)
    (own_data.root / "taxonomy.csv").write_text("primary_label,class_name\nticker1,Insecta\nriser1,Aves\n")

    def groups(by, edges=None, most=None):
        return make_groups(by, build, own_data, edges, most)

    assert groups("n_recordings", [2])["0-2"] == ["riser1"]
    far = ["faller1", "piper1"]
    assert groups("distance", [1000]) == {
        "up to 1000 km": ["riser1", "ticker1"],
        "over 1000 km": far,
        "unknown": ["hooter1", "triller1"],
    }
    assert groups("nearby", [0, 3]) == {"0": [*far, "hooter1", "triller1"], "1-3": ["riser1"], "4+": ["ticker1"]}
    assert list(groups("taxon")) == ["Aves", "Insecta", "other"]
    with pytest.raises(InputError, match="one group, 1-20"):
        groups("n_recordings")


def test_groups_by_validation_auc(data, folded_run):
    write_plan(Plan(members=[PlanMember(run=folded_run.folder)]), Path("plan.toml"))
    made = make_build(Path("plan.toml"), data, Path("build"), wheels=False)
    aucs = class_aucs(data.labelled_soundscapes.truth, pd.read_csv(folded_run.folder / "soundscapes.csv", index_col=0))
    low, high = make_groups("validation_auc", made, data, None, most=2).values()
    assert aucs[low].max() < aucs[high].min() and abs(len(low) - len(high)) <= 2


def test_the_real_table_of_2024_gives_the_papers_groups(real_data, build, data):
    (table,) = (real_data / "real-metadata" / "2024").glob("train_metadata*")
    pd.read_csv(table).to_csv("train_metadata.csv", index=False)
    Path("sample_submission.csv").write_text(",".join(["row_id", *pd.read_csv(table)["primary_label"].unique()]))
    groups = make_groups("n_recordings", build, DataFolder(Path(), data.competition), None, None)
    assert {name: len(own) for name, own in groups.items()} == {
        "1-20": 34,
        "21-50": 47,
        "51-100": 27,
        "101-200": 33,
        "201+": 41,
    }
