"""The real command and the real client, against the loopback server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from loopback_kaggle import HANG_UP, KEY, LoopbackKaggle, Refusal

from kit.ship.ledger import Ledger


@pytest.fixture
def kaggle(tmp_path, data):
    with LoopbackKaggle(tmp_path / "kaggle", data.root) as server:
        yield server


@pytest.fixture
def submit(kaggle, build):
    def invoke(*arguments, folder=build.folder, **variables):
        command = [Path(sys.executable).with_name("birdclef"), "submit", *([folder] if folder else []), *arguments]
        return subprocess.run(
            command, env=kaggle.environment() | variables, capture_output=True, text=True, timeout=200
        )

    return invoke


def refuse(status, message):
    def fault(real, request):
        raise Refusal(status, message)

    return fault


def answer(**reply):
    return lambda real, request: reply


def lose_reply(real, request):
    real(request)
    return HANG_UP


def test_a_bare_submit_builds_uploads_pushes_submits_and_gets_the_score(kaggle, submit, data, run):
    Path("birdclef.toml").write_text(f"data = '{data.root}'\n", encoding="utf-8")
    Path("plan.toml").write_text(f"[[members]]\nrun = '{run.folder}'\n", encoding="utf-8")
    result = submit("--json", folder=None, VERBOSE="1")
    assert result.returncode == 0, result.stderr
    ((submission, kernel),), (dataset,) = kaggle.submissions, kaggle.datasets.values()
    assert json.loads(result.stdout)["public_score"] == float(submission["publicScore"]) > 0.85
    assert (dataset["isPrivate"], kernel["isPrivate"]) == (True, True)
    assert kernel["competitionDataSources"] == ["birdclef-2024"]
    assert "Authorization" not in result.stderr
    assert KEY not in result.stderr + "".join(path.read_text() for path in Path(".birdclef").rglob("*.json"))

    assert submit("--json", folder=None).stdout == result.stdout
    assert len(kaggle.submissions) == 1

    Path("plan.toml").write_text(f"[[members]]\nrun = '{run.folder}'\nweight = 2\n", encoding="utf-8")
    assert submit(folder=None).returncode == 0
    assert (len(kaggle.submissions), kaggle.calls.count("CreateDataset")) == (2, 1)


def test_lost_replies_and_server_errors_end_in_one_submission(kaggle, submit):
    kaggle.faults = {
        "GetSubmissionLimits": [refuse(503, "Busy"), refuse(401, "The token has lapsed")],
        "CreateCodeSubmission": [lose_reply],
        "ListSubmissions": [refuse(400, "Try later")],
    }
    assert submit().returncode == 1
    assert [entry.state for entry in Ledger().entries()] == ["sending"]
    assert submit().returncode == 0
    assert len(kaggle.submissions) == 1
    assert [entry.state for entry in Ledger().entries()] == ["scored"]


@pytest.mark.parametrize("reply", [HANG_UP, b"<html>", {"code": 500, "message": "Internal error"}])
def test_a_submission_with_an_unusable_reply_is_found_by_its_tag(kaggle, submit, reply):
    kaggle.faults["CreateCodeSubmission"] = [lambda real, request: real(request) and reply]
    assert (submit().returncode, len(kaggle.submissions)) == (0, 1)


@pytest.mark.parametrize(
    ("method", "fault", "words"),
    [
        ("GetSubmissionLimits", answer(numToday=5), "no more submissions today"),
        ("GetSubmissionLimits", answer(), "Accept its rules"),
        ("CreateDataset", answer(status="error", error="Quota exceeded"), "Quota exceeded"),
        ("SaveKernel", answer(error="Maximum batch CPU session count"), "Maximum batch CPU"),
        ("SaveKernel", answer(versionNumber=1, invalidCompetitionSources=["birdclef-2024"]), "did not attach"),
        ("CreateCodeSubmission", refuse(400, "Submissions are closed"), "Submissions are closed"),
    ],
)
def test_a_refusal_fails_in_kaggles_words_and_spends_nothing(kaggle, submit, method, fault, words):
    kaggle.faults[method] = [fault]
    result = submit()
    assert (result.returncode, kaggle.submissions) == (1, [])
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def test_a_failed_commit_run_shows_its_log_and_spends_nothing(kaggle, submit):
    def damage_the_dataset(real, request):
        next(kaggle.folder.glob("*/models/*/head.bin")).write_text("changed")
        return real(request)

    kaggle.faults["SaveKernel"] = [damage_the_dataset]
    result = submit()
    assert (result.returncode, kaggle.submissions) == (1, [])
    assert "head.bin: missing, or its hash" in result.stderr


def test_a_rerun_that_completes_without_a_score_is_a_failure(kaggle, submit):
    kaggle.faults["GetSubmission"] = [answer(status="COMPLETE", errorDescription="Notebook Timeout")]
    for result in (submit(), submit()):
        assert (result.returncode, "Notebook Timeout" in result.stderr) == (1, True)
    assert len(kaggle.submissions) == 1


@pytest.mark.parametrize(("key", "code", "words"), [("wrong", 1, "credentials"), (None, 2, "kaggle auth login")])
def test_bad_credentials_are_explained(kaggle, submit, monkeypatch, key, code, words):
    environment = {name: value for name, value in kaggle.environment().items() if name != "KAGGLE_KEY"}
    monkeypatch.setattr(kaggle, "environment", lambda: environment | ({"KAGGLE_KEY": key} if key else {}))
    result = submit()
    assert (result.returncode, words in result.stderr, result.stdout) == (code, True, "")
