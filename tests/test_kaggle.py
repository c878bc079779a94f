"""The real command and the real client, against the loopback server."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from loopback_kaggle import HANG_UP, KEY, TOKEN, Download, answer, refuse

from kit.plan.plan import Plan, PlanMember, write_plan
from kit.ship.ledger import Ledger


def test_a_bare_submit_builds_uploads_pushes_submits_and_gets_the_score(kaggle, data, run):
    Path("birdclef.toml").write_text(f"data = '{data.root}'\n", encoding="utf-8")
    Path("plan.toml").write_text(f"[[members]]\nrun = '{run.folder}'\n", encoding="utf-8")
    result = kaggle.command("submit", "--json")
    assert result.returncode == 0, result.stderr
    ((submission, kernel),), (dataset,) = kaggle.submissions, kaggle.datasets.values()
    assert json.loads(result.stdout)["public_score"] == float(submission["publicScore"]) > 0.85
    assert (dataset["isPrivate"], kernel["isPrivate"], kernel["sessionTimeoutSeconds"]) == (True, True, 7200)
    assert kernel["competitionDataSources"] == ["birdclef-2024"]
    written = [path for folder in (".birdclef", "build", dataset["folder"]) for path in Path(folder).rglob("*.*")]
    assert not any(KEY.encode() in path.read_bytes() for path in written)
    assert "its CPU measured to be" in kaggle.command("dry-run").stdout

    assert kaggle.command("submit", "--json").stdout == result.stdout
    assert len(kaggle.submissions) == 1

    kaggle.runs_notebooks = False
    Path("plan.toml").write_text(f"[[members]]\nrun = '{run.folder}'\nweight = 2\n", encoding="utf-8")
    assert kaggle.command("submit").returncode == 0
    assert (len(kaggle.submissions), kaggle.calls.count("CreateDataset")) == (2, 1)


def test_adding_or_dropping_a_member_uploads_no_model_or_wheel_again(kaggle, submit, data, run, folded_run):
    def submit_plan(*runs):
        write_plan(Plan(members=[PlanMember(run=each.folder) for each in runs]), Path("plan.toml"))
        result = kaggle.command("submit", "--data", data.root)
        assert result.returncode == 0, result.stderr
        newest = list(kaggle.datasets.values())[-1]["folder"]
        return len(list(newest.glob("models/*"))), len(list(newest.glob("*.whl")))

    submit()
    kaggle.runs_notebooks = True
    assert submit_plan(run, folded_run) == (2, 0)
    kaggle.runs_notebooks = False
    assert submit_plan(folded_run) == (0, 0)
    del kaggle.datasets[next(iter(kaggle.datasets))]  # as on the website
    assert submit_plan(folded_run, run, run) == (1, 2)
    assert len(kaggle.submissions) == 4


@pytest.mark.parametrize(
    ("method", "fault", "words"),
    [
        ("GetSubmissionLimits", answer(numToday=5), "no more submissions today"),
        ("GetCompetition", answer(), "Accept its rules"),
        ("GetCompetition", refuse(404, "Not found"), "no competition named"),
        ("GetCompetition", answer(userHasEntered=True, submissionsDisabled=True), "turned off submissions"),
    ],
)
def test_the_checks_come_before_any_upload(kaggle, submit, method, fault, words):
    kaggle.faults[method] = [fault]
    result = submit()
    assert (result.returncode, words in result.stderr, kaggle.blobs) == (1, True, {})


def test_a_notebook_over_kaggles_size_is_refused_first(kaggle, build, data):
    notebook = shutil.copytree(build.folder, Path("build")) / "notebook.ipynb"
    notebook.write_bytes(notebook.read_bytes() + b" " * 10**6)
    result = kaggle.command("submit", "build", "--data", data.root)
    assert (result.returncode, "Kaggle takes 999,999" in result.stderr, kaggle.blobs) == (2, True, {})


@pytest.mark.parametrize(
    ("method", "fault", "words"),
    [
        ("CreateDataset", answer(status="error", error="Quota exceeded"), "Quota exceeded"),
        ("CreateDataset", answer(), "it gave no reason"),
        ("Upload", refuse(403, "Expired"), "Upload unsuccessful"),
        ("SaveKernel", answer(error="Maximum batch CPU session count"), "Maximum batch CPU"),
        ("SaveKernel", answer(), "no new version"),
        ("SaveKernel", answer(versionNumber=1, invalidCompetitionSources=["birdclef-2024"]), "did not attach"),
        ("SaveKernel", answer(versionNumber=1, invalidModelSources=["a/b"]), "did not attach a/b"),
        ("GetKernelSessionStatus", answer(status="CANCEL_ACKNOWLEDGED", failureMessage="By you"), "By you"),
        ("CreateCodeSubmission", refuse(400, "has used its daily Submission allowance"), "daily Submission allow"),
        ("CreateCodeSubmission", refuse(403, "Permission 'kernelSessions.get' was denied"), "version 1 of tester/"),
    ],
)
def test_a_refusal_fails_in_kaggles_words_and_spends_nothing(kaggle, submit, method, fault, words):
    kaggle.faults = {method: [fault], "ListKernelSessionOutput": [answer()]}
    result = submit()
    assert (result.returncode, kaggle.submissions) == (1, [])
    assert words in result.stderr


@pytest.mark.parametrize("cause", ["its state is failed", "it lacks models"])
def test_a_spoilt_dataset_is_never_used_and_a_repeat_uploads_a_new_one(kaggle, submit, cause):
    def spoil(real, request):
        dataset = kaggle.datasets[(reply := real(request))["ref"]]
        dataset.update(status="FAILED") if "failed" in cause else shutil.rmtree(dataset["folder"] / "models")
        return reply

    kaggle.faults["CreateDataset"] = [spoil]
    result = submit()
    assert (result.returncode, cause in result.stderr, kaggle.kernels) == (1, True, [])
    assert submit().returncode == 0
    assert kaggle.kernels[0]["datasetDataSources"] == [list(kaggle.datasets)[1]]


def test_a_stray_file_in_the_build_is_not_uploaded(kaggle, submit, build, data):
    (shutil.copytree(build.folder, Path("build")) / "dataset" / "kaggle.json").write_text(KEY)
    assert kaggle.command("submit", "build", "--data", data.root).returncode == 0
    assert "kaggle.json" not in [blob["name"] for blob in kaggle.blobs.values()]


def test_a_failed_commit_run_shows_its_log_and_spends_nothing(kaggle, submit):
    def damage_the_dataset(real, request):
        next(kaggle.folder.glob("*/models/*/head.bin")).write_text("changed")
        return real(request)

    kaggle.runs_notebooks, kaggle.faults["SaveKernel"] = True, [damage_the_dataset]
    result = submit()
    assert (result.returncode, kaggle.submissions) == (1, [])
    assert "head.bin: missing, or its hash" in result.stderr
    kaggle.runs_notebooks = False
    assert (submit().returncode, len(kaggle.datasets)) == (0, 2)


def test_a_dataset_that_is_never_processed_is_given_up(kaggle, submit):
    def stall(real, request):
        kaggle.datasets[(reply := real(request))["ref"]]["status"] = "REPROCESSING"
        return reply

    kaggle.faults["CreateDataset"] = [stall]
    assert "still being processed" in submit(BIRDCLEF_KAGGLE_TIMEOUT_S="0.2").stderr
    assert (submit().returncode, len(kaggle.datasets)) == (0, 2)


def test_building_the_next_plan_does_not_change_what_is_being_submitted(kaggle, submit, build, data):
    def replace_the_build(real, request):
        shutil.rmtree("build")
        return real(request)

    shutil.copytree(build.folder, "build")
    kaggle.faults["GetDatasetStatus"] = [replace_the_build]
    assert kaggle.command("submit", "build", "--data", data.root).returncode == 0
    assert "write_submission" in kaggle.submissions[0][1]["text"]


def test_nothing_is_spent_when_the_commit_run_shows_that_kaggle_is_too_slow(kaggle, submit):
    line = 'CPU speed: {"gflops": 0.01, "spectrograms_per_s": 1}\n'
    kaggle.faults["ListKernelSessionOutput"] = [answer(log=json.dumps([{"data": line}]))]
    result = submit()
    assert (result.returncode, kaggle.submissions) == (1, [])
    assert "Kaggle's CPU is measured to be" in result.stderr
    assert "Running the notebook" not in result.stderr
    line = 'CPU speed: {"gflops": 9999, "spectrograms_per_s": 99999}\n'
    kaggle.faults["ListKernelSessionOutput"] = [answer(log=line)] * 2
    assert [submit().returncode, submit().returncode] == [1, 0]  # two good readings outvote it


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"status": "COMPLETE", "errorDescription": "Notebook Timeout"}, "Notebook Timeout"),
        ({"status": "COMPLETE"}, "gave no reason"),
        ({"status": "ERROR", "publicScore": "0.5"}, "ended as ERROR"),
    ],
)
def test_a_failed_rerun_is_a_failure_and_is_not_repeated(kaggle, submit, reply, words):
    kaggle.faults["GetSubmission"] = [answer(**reply)]
    for result in (submit(), submit()):
        assert (result.returncode, words in result.stderr) == (1, True)
    assert len(kaggle.submissions) == 1


@pytest.mark.parametrize(
    ("variables", "code", "words"),
    [
        ({"KAGGLE_KEY": "wrong"}, 1, "credentials"),
        ({"KAGGLE_KEY": None}, 2, "kaggle auth login"),
        ({"KAGGLE_KEY": TOKEN}, 2, "is an access token"),
        ({"KAGGLE_API_TOKEN": "KGAT_lapsed"}, 2, "KAGGLE_API_TOKEN: Kaggle says that this token is not active"),
    ],
)
def test_bad_credentials_are_explained_before_anything_is_built(kaggle, data, variables, code, words):
    result = kaggle.command("submit", "--data", data.root, **variables)
    assert (result.returncode, words in result.stderr, result.stdout) == (code, True, "")


@pytest.mark.parametrize(("method", "token"), [("GetSubmissionLimits", f"{TOKEN}\n"), ("IntrospectToken", "token.txt")])
def test_a_reply_that_quotes_the_token_does_not_leak_it(kaggle, submit, method, token):
    Path("token.txt").write_text(TOKEN)
    kaggle.faults[method] = [refuse(401, f"Bad header: Bearer {TOKEN}")] * 4
    result = submit("--json", KAGGLE_KEY=None, KAGGLE_API_TOKEN=token, VERBOSE="1")
    assert "Bearer [secret]" in result.stderr
    assert TOKEN not in result.stdout + result.stderr


def test_without_waiting_status_fetches_the_score_later(kaggle, submit):
    kaggle.faults["GetSubmission"] = [answer(status="PENDING")]
    sent = json.loads(submit("--no-wait", "--json").stdout)
    assert (sent["state"], sent["public_score"]) == ("pending", None)

    offline = kaggle.command("status", KAGGLE_KEY=None)
    assert (offline.returncode, "pending" in offline.stdout, "No Kaggle cred" in offline.stdout) == (1, True, True)
    status = json.loads(kaggle.command("status", "--json").stdout)
    assert status["submissions"] == [sent | {"state": "scored", "public_score": 0.61}]
    assert status["allowances"][0]["submissions_left"] == 4
    assert status["resets_at"].endswith("T00:00:00+00:00")
    assert Ledger().entries()[0].state == "scored"


def test_download_unpacks_the_competition_once_and_never_leaves_half_of_it(kaggle, data):
    kaggle.faults = {"Archive": [lambda real, request: HANG_UP, lambda real, request: Download(b"not a zip")]}
    failed = kaggle.command("download", "--data", "my data")
    assert (failed.returncode, "arrived damaged" in failed.stderr) == (1, True)
    assert not list(Path("my data").glob("[!.]*"))
    for downloaded in (True, False):
        assert json.loads(kaggle.command("download", "--data", "my data", "--json").stdout)["downloaded"] == downloaded

    def contents(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    assert contents(Path("my data")) == contents(data.root)


def test_a_download_that_was_killed_resumes(kaggle):
    def kill(real, request):
        process.kill()
        return HANG_UP

    firsts = []
    kaggle.faults["Archive"] = [lambda real, request: replace(real(request), end=2**20 + 9), kill]
    with kaggle.start("download", "--data", "data") as process:
        assert process.wait(100) == -9
    kaggle.faults["Archive"] = [lambda real, request: firsts.append(request["first"]) or real(request)] * 2
    assert (kaggle.command("download", "--data", "data").returncode, firsts[-1] >= 2**20) == (0, True)


def test_download_leaves_a_folder_with_other_files_alone(kaggle):
    Path("notes.txt").touch()
    assert (kaggle.command("download", "--data", ".").returncode, kaggle.calls) == (2, [])
