"""The queue, and what is made of the ledger's public scores."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from local_days import next_day

from kit.data.documents import write_json
from kit.ship import status
from kit.ship.ledger import Entry, Ledger
from kit.ship.public import lone_scores, rank_for_finals
from kit.ship.queue import in_turns
from kit.train.run import Metrics


def entry(tag, score, runs, **changes):
    """A run is named after its setting, with a digit for its seed."""
    members = [{"run": name, "model": name, "weight": 1, "run_id": name, "setting": name[:-1]} for name in runs.split()]
    values = {"leaderboard": "kaggle", "account": "me", "competition": "birdclef-2024", "staged": "", "state": "scored"}
    return Entry(
        **values | changes,
        tag=tag,
        created=datetime.now(UTC),
        notebook_sha256=tag,
        members=members,
        verdict={"public_score": score},
    )


def test_the_queue_goes_on_across_days_and_the_plan_uses_its_scores(birdclef, data, run, folded_run, known_costs):
    for each in (run, folded_run):
        shutil.copytree(each.folder, Path("grid", each.folder.name))
    command = ["queue", "grid", "--data", data.root, "--leaderboard", "local", "--keep-free", "4", "--json"]
    command += ["--precision", "f32"]
    assert [each["state"] for each in birdclef(*command).json["runs"]] == ["scored", "skipped"]
    write_json(Path("grid/b/run.json"), folded_run.record.model_copy(update={"metrics": Metrics()}))
    assert birdclef(*command).json["remaining"] == 1
    next_day()
    result = birdclef(*command).json
    assert (result["remaining"], [each["state"] for each in result["runs"]]) == (0, ["scored", "scored"])
    next_day()
    assert birdclef(*command).json == result
    assert [each.members[0].run for each in Ledger().entries()] == ["a", "b"]
    plan = ["plan", "grid", "--data", data.root, "--precision", "f32", "--json"]
    made = birdclef(*plan, "--leaderboard", "local").json
    assert "2 public scores" in made["evidence"]
    assert [each["public_score"] for each in made["runs"]] == pytest.approx(
        [each["public_score"] + 0.005 for each in result["runs"]]
    )
    assert "public" not in birdclef(*plan).json["evidence"]
    assert birdclef(*command, "--keep-free", "5").code == 2


def test_settings_take_turns():
    runs = [SimpleNamespace(setting=name[0], name=name) for name in ["a0", "a1", "a2", "b0", "b1"]]
    assert [run.name for run in in_turns(runs)] == ["a0", "b0", "a1", "b1", "a2"]


def test_across_days_waits_for_the_allowance(monkeypatch):
    board, waits = SimpleNamespace(left=3), []
    board.submissions_left = lambda: board.left
    monkeypatch.setattr(status, "sleep", lambda seconds: (waits.append(job), setattr(board, "left", 3)))
    for job in status.Pacing(keep_free=1, across_days=True).each("abcde", board):  # noqa: B007
        board.left -= 1
    assert (waits, job) == (["b", "d"], "e")


def test_only_lone_runs_with_like_post_processing_are_evidence():
    entries = [entry("1", "0.61", "a0"), entry("2", "0.70", "a0 a1"), entry("3", "0.66", "a1", smoothing=0.2)]
    scores = lone_scores([*entries, entry("4", "0.630", "b0")])
    assert [(s.run_id, s.score) for s in scores] == [("a0", pytest.approx(0.615)), ("b0", pytest.approx(0.6305))]


def test_the_more_that_were_tried_the_more_the_best_is_discounted():
    def discounted(tried):
        others = [entry(str(n), f"{0.650 + 0.008 * (-1) ** n:.3f}", f"setting{n}0") for n in range(tried)]
        return rank_for_finals([entry("best", "0.680", "x0"), *others], 0.35)[0].discounted

    assert 0.68 > discounted(2) > discounted(40) + 0.005 > 0.655


def test_finals_prefer_a_steady_setting_to_a_lucky_seed_and_hedge_with_the_second(birdclef):
    lucky = [entry(f"a{n}", score, f"a{n}") for n, score in enumerate(["0.700", "0.620", "0.630"])]
    steady = [entry(f"b{n}", score, f"b{n}") for n, score in enumerate(["0.680", "0.670", "0.675"])]
    blends = [
        entry("b", "0.695", "b0 b1 b2"),
        entry("twin", "0.694", "b0 b1 b2", boost=0.4),
        entry("c", "0.695", "c0 c1 c2"),
    ]
    for each in [*lucky, *steady, *blends, entry("elsewhere", "0.99", "z0", leaderboard="local")]:
        Ledger().record(each)
    assert {each["tag"] for each in birdclef("finals", "--json").json["finals"]} in ({"b", "c"}, {"twin", "c"})
    assert birdclef("finals", "--leaderboard", "local").out.count("public 0.99") == 1


def test_finals_need_a_score(birdclef):
    assert birdclef("finals").code == 2


def test_submissions_differ_only_beyond_their_luck(birdclef):
    for each in (entry("a", "0.650", "a0"), entry("b", "0.665", "b0"), entry("c", "0.665", "a0", boost=0.4)):
        Ledger().record(each, created=datetime.now(UTC) - timedelta(days=1))
    other_run, same_run = (birdclef("compare", tag, "a", "--json").json for tag in "bc")
    assert (other_run["differ"], same_run["differ"], same_run["difference"]) == (False, True, pytest.approx(0.015))
    assert birdclef("compare", "a", "nothing").code == 2


def test_a_plan_is_compared_with_a_run_on_the_evidence(birdclef, data, run, folded_run):
    Path("plan.toml").write_text(f"blend = 'rank'\n[[members]]\nrun = '{run.folder}'", encoding="utf-8")
    result = birdclef("compare", "plan.toml", folded_run.folder, "--data", data.root, "--json").json
    assert result["scores"] == pytest.approx([each.record.metrics.soundscape_auc for each in (run, folded_run)])
    assert "cannot be told apart" in birdclef("compare", "plan.toml", run.folder, "--data", data.root).out
    result = birdclef("compare", run.folder, folded_run.folder, "--data", data.root, "--evidence", "out-of-fold")
    assert (result.code, "trained on" in result.err) == (2, True)


def test_two_tables_are_compared_on_a_solution(birdclef, data):
    truth = pd.read_csv(solution := data.root / "solution.csv", index_col=0)
    (1 - 1e-12 * (1 - truth))[::-1].to_csv("good.csv")
    (truth * 0).to_csv("flat.csv")
    result = birdclef("compare", "good.csv", "flat.csv", "--solution", solution, "--json").json
    assert (result["scores"], result["differ"]) == ([1, 0.5], True)
    assert birdclef("compare", "good.csv", "flat.csv").code == 2


def test_a_huge_ledger_still_offers_its_best(monkeypatch):
    monkeypatch.setattr("kit.ship.public.MOST_RANKED", 12)
    monkeypatch.setattr("kit.ship.public.ALWAYS_RANKED", 4)
    entries = [entry(f"t{n}", "0.900" if n == 17 else f"0.70{n % 10}", f"run{n}x") for n in range(50)]
    assert (len(ranked := rank_for_finals(entries, 0.35)), ranked[0].entry.tag) == (12, "t17")
