"""Lost replies, silence, kills and races, with the real command and client."""

import json
import shutil
import signal
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from loopback_kaggle import HANG_UP, Trickle, answer, lose_reply, refuse

from kit.ship.ledger import Ledger


def assert_one_submission(kaggle, result):
    assert result.returncode == 0, result.stderr
    assert (len(kaggle.submissions), len(kaggle.datasets)) == (1, 1)
    assert [entry.state for entry in Ledger().entries()].count("scored") == 1


def test_every_call_can_lose_its_reply(kaggle, submit):
    methods = [name for name in vars(type(kaggle)) if name[0].isupper()]
    kaggle.faults = {method: [lose_reply] for method in methods}
    assert_one_submission(kaggle, submit())
    assert len([method for method in methods if not kaggle.faults[method]]) >= 13


def test_reads_outlast_server_errors_a_lapsed_token_and_an_unknown_state(kaggle, submit):
    kaggle.faults = {
        "GetSubmissionLimits": [refuse(503, "Busy"), refuse(401, "The token has lapsed")],
        "GetDatasetStatus": [refuse(429, "Slow down")],
        "GetKernelSessionStatus": [refuse(403, "Not yet"), answer(status="WARMING_UP")],
        "GetSubmission": [refuse(404, "Not yet"), refuse(500, "Oops")],
    }
    assert_one_submission(kaggle, submit())


def test_a_server_error_is_not_taken_for_a_missing_dataset(kaggle, submit):
    kaggle.timeout_s, kaggle.faults["GetDatasetStatus"] = 1, [refuse(503, "Busy")] * 6
    result = submit()
    assert (result.returncode, "503: Busy" in result.stderr, kaggle.blobs) == (1, True, {})


def test_silence_and_a_reply_without_end_meet_a_deadline(kaggle, submit):
    def fall_silent(real, request):
        real(request)
        kaggle.closing.wait()
        return HANG_UP

    kaggle.timeout_s = 1
    kaggle.faults = {method: [fall_silent] for method in ("Upload", "CreateDataset", "CreateCodeSubmission")}
    kaggle.faults["GetSubmissionLimits"] = [lambda real, request: Trickle]
    assert_one_submission(kaggle, submit())


@pytest.mark.parametrize("reply", [b"<html>", {"code": 500, "message": "Internal error"}, {"ref": "x"}, {}])
def test_a_submission_with_an_unusable_reply_is_found_by_its_tag(kaggle, submit, reply):
    kaggle.faults["CreateCodeSubmission"] = [lambda real, request: real(request) and reply]
    assert_one_submission(kaggle, submit())


def test_one_that_kaggle_has_counted_gets_longer_to_be_listed(kaggle, submit):
    kaggle.timeout_s = 1
    kaggle.faults = {"CreateCodeSubmission": [lose_reply], "ListSubmissions": [answer()] * 6}
    assert_one_submission(kaggle, submit())


def test_one_that_never_arrived_is_sent_by_the_repeat(kaggle, submit):
    kaggle.timeout_s, kaggle.faults["CreateCodeSubmission"] = 1, [refuse(502, "Bad gateway")]
    result = submit()
    assert (result.returncode, "safe to repeat" in result.stderr) == (1, True)
    assert_one_submission(kaggle, submit())


STEPS = ["Upload", "CreateDataset", "SaveKernel", "GetKernelSessionStatus", "CreateCodeSubmission", "GetSubmission"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("arrives", [True, False])
def test_a_command_that_is_stopped_at_every_step_in_turn_submits_once(kaggle, submit, build, stop, arrives):
    def stop_the_command(real, request):
        if arrives:
            real(request)
        process.send_signal(stop)
        process.wait()
        return HANG_UP

    kaggle.timeout_s = 2
    for method in STEPS:
        kaggle.faults[method] = [stop_the_command]
        with (process := kaggle.start("submit", build.folder, "--json")):
            out, _ = process.communicate(timeout=100)
        assert (process.returncode, out) in ((-9, ""), (130, '{"error": "Interrupted"}\n'))
    assert_one_submission(kaggle, submit())


def test_a_stopped_wait_for_the_commit_run_pushes_nothing_again(kaggle, submit):
    kaggle.timeout_s, kaggle.faults["GetKernelSessionStatus"] = 0.5, [refuse(503, "Busy")] * 6
    assert submit().returncode == 1
    assert (submit().returncode, len(kaggle.kernels)) == (0, 1)


@pytest.mark.parametrize("folder", [".", "elsewhere"])
@pytest.mark.parametrize("options", [[], ["--again"]])
def test_two_commands_at_once_submit_once(kaggle, submit, build, folder, options):
    def list_it_late(real, request):
        kaggle.faults["ListSubmissions"] = [answer()] * 3
        return real(request)

    shutil.copytree(".birdclef", "elsewhere/.birdclef")
    kaggle.faults["CreateCodeSubmission"] = [list_it_late]
    first_is_pushing, second_is_waiting = threading.Event(), threading.Event()
    kaggle.faults["SaveKernel"] = [lambda real, r: (first_is_pushing.set(), second_is_waiting.wait(60), real(r))[2]]
    with kaggle.start("submit", build.folder, "--json", *options) as first:
        assert first_is_pushing.wait(60)
        with kaggle.start("submit", build.folder, "--json", *options, cwd=folder) as second:
            assert "Waiting for another command" in second.stderr.readline()
            second_is_waiting.set()
            scores = [json.loads(process.communicate(timeout=60)[0])["public_score"] for process in (first, second)]
    assert (scores, len(kaggle.submissions)) == ([0.61, 0.61], 1)


def test_a_teammates_submission_during_the_commit_run_makes_ours_needless(kaggle, submit, build):
    theirs = {"ref": 100, "description": f"kit-{build.notebook_sha256[:12]}-abcd"}
    kaggle.faults["SaveKernel"] = [lambda real, request: kaggle.submissions.append((theirs, None)) or real(request)]
    assert_one_submission(kaggle, submit())


def test_again_adds_to_a_submission_that_has_ended_but_its_repeat_does_not(kaggle, submit):
    for options, submissions in (([], 1), (["--again"], 2)):
        kaggle.faults["GetSubmission"] = [lambda real, request: real(request)] * len(options) + [answer()]
        assert "Submitted as" in submit("--no-wait", *options).stdout
        assert len(kaggle.submissions) == submissions
    backdate_the_ledger()
    assert (submit("--again").returncode, len(kaggle.submissions)) == (0, 2)


def backdate_the_ledger():
    for entry in Ledger().entries():
        Ledger().record(entry, created=entry.created - timedelta(days=1))


def test_again_passes_over_a_submission_only_once_it_is_overdue(kaggle, submit):
    kaggle.faults["GetSubmission"] = [answer(status="PENDING")] * 9
    for options, submissions in (([], 1), (["--again"], 1), (["--again"], 2)):
        if submissions == 2:
            backdate_the_ledger()
        assert (submit("--no-wait", *options).returncode, len(kaggle.submissions)) == (0, submissions)


def test_a_lost_ledger_is_made_up_from_kaggles_list_however_long(kaggle, submit):
    submit()
    kaggle.submissions += [({"ref": 101 + number, "description": "by hand"}, None) for number in range(9)]
    shutil.rmtree(Path(".birdclef"))
    assert (submit().returncode, len(kaggle.submissions)) == (0, 10)
    assert Ledger().entries()[0].reference == "100"
