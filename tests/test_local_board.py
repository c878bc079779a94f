import json
import math
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from kit.data.documents import write_json, write_text
from kit.ship.leaderboard import Verdict
from kit.ship.ledger import Ledger
from kit.ship.local_board import LocalBoard, LocalSubmission, split_by_file, truncate
from kit.ship.predict import predict_table
from kit.ship.submit import submit


@pytest.mark.parametrize(("score", "shown"), [(0.6999, "0.69"), (0.29, "0.29"), (0.1 + 0.7, "0.80"), (1, "1.00")])
def test_scores_are_cut_off_not_rounded(score, shown):
    assert truncate(score, 2) == shown


def test_the_split_keeps_files_whole():
    rows = [f"file_{number}_{end}" for number in range(20) for end in (5, 10)]
    public, private = split_by_file(pd.DataFrame(index=rows), 0.35)
    assert (len(public), len(private)) == (14, 26)
    assert not {row.rpartition("_")[0] for row in public.index} & {row.rpartition("_")[0] for row in private.index}


def test_a_build_is_scored_on_the_public_files_and_only_once(birdclef, build, data):
    command = ["submit", build.folder, "--data", data.root, "--leaderboard", "local", "--json"]
    first = birdclef(*command).json
    public, scores = LocalBoard(data).public, predict_table(build, data.test_soundscapes())[0]
    present = public.loc[:, public.any()]
    exact = roc_auc_score(present, scores.loc[present.index, present.columns])
    assert first["public_score"] == math.floor(100 * exact + 1e-9) / 100
    assert birdclef(*command).json == first
    assert LocalBoard(data).submissions_left() == 4
    assert birdclef(*command, "--again").json["tag"] != first["tag"]
    assert [entry.state for entry in Ledger().entries()] == ["scored", "scored"]


@pytest.mark.parametrize(("missed_looks", "sent"), [(1, 1), (3, 1), (4, 2)])
def test_an_unconfirmed_submission_is_sent_again_only_if_it_is_still_unlisted(build, data, missed_looks, sent):
    board, ledger = LocalBoard(data), Ledger()
    ledger.record(submit(build, data, board, ledger), state="sending", reference=None)
    looks, find = iter(range(9)), board.find
    board.find = lambda tag: find(tag) if next(looks) >= missed_looks else None
    assert submit(build, data, board, ledger).state == "scored"
    assert board.submissions_left() == 5 - sent


def test_a_repeat_that_never_arrived_does_not_hide_the_earlier_score(build, data):
    board, ledger = LocalBoard(data), Ledger()
    scored = submit(build, data, board, ledger)
    ledger.record(scored, tag="kit-lost", created=scored.created + timedelta(seconds=1), state="sending")
    assert submit(build, data, board, ledger) == scored
    assert board.submissions_left() == 4


def test_the_daily_allowance_counts_today_only(birdclef, build, data):
    board = LocalBoard(data)
    write_json(board.folder / "old.json", LocalSubmission(day=date(2024, 1, 1), verdict=Verdict()))
    for number in range(5):
        assert board.submissions_left() == 5 - number
        today = pd.Timestamp.now("UTC").date()
        write_json(board.folder / f"{number}.json", LocalSubmission(day=today, verdict=Verdict()))
    result = birdclef("submit", build.folder, "--leaderboard", "local")
    assert (result.code, "no more submissions today" in result.err) == (1, True)


def test_a_bare_submit_reads_the_settings_and_rebuilds_only_a_stale_build(birdclef, data, run, folded_run):
    Path("birdclef.toml").write_text(f"data = '{data.root}'\nleaderboard = 'local'\n", encoding="utf-8")
    Path("plan.toml").write_text(f"[[members]]\nrun = '{run.folder}'\n", encoding="utf-8")
    assert birdclef("submit").code == 0
    assert "building" not in birdclef("submit").err
    Path("plan.toml").write_text(f"[[members]]\nrun = '{folded_run.folder}'\n", encoding="utf-8")
    assert "building" not in birdclef("submit", "build").err
    assert "building" in birdclef("submit").err
    assert [entry.members[0].run for entry in Ledger().entries()] == ["a", "b"]


def test_status_lists_the_ledger_and_the_allowance_without_the_data(birdclef, build):
    tag = birdclef("submit", build.folder, "--leaderboard", "local", "--no-wait", "--json").json["tag"]
    text = birdclef("status").out
    assert all(words in text for words in (tag, "public ", "100% a (f32)", "4 submissions left", "00:00 UTC"))


def test_a_ledger_of_the_first_release_opens(birdclef):
    entry = {"format": 1, "tag": "kit-0123456789", "created": "2026-12-31T10:00:00Z", "leaderboard": "local"}
    entry |= {"account": "x", "competition": "birdclef-2024", "notebook_sha256": "0", "staged": "build"}
    entry |= {"members": [{"run": "a", "model": "m", "weight": 1}], "state": "scored", "reference": "kit-0123456789"}
    write_text(Ledger().folder / "kit-0123456789.json", json.dumps(entry | {"verdict": {"public_score": "0.80"}}))
    assert birdclef("status", "--json").json["submissions"][0]["public_score"] == 0.8
