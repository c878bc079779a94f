"""What the notebook does: find the inputs, score the test soundscapes in time, and write submission.csv."""

import atexit
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from kit.runtime.audio import list_audio
from kit.runtime.birds import fill_birds, name_birds
from kit.runtime.commit_run import log_speed, recheck_int8
from kit.runtime.crew import Crew, usable_cores
from kit.runtime.ensemble import FileScores
from kit.runtime.errors import KitError
from kit.runtime.guard import Guard
from kit.runtime.lengths import Lengths
from kit.runtime.loading import load_networks
from kit.runtime.mounts import (
    INPUT_VARIABLE,
    find_competition,
    find_dataset,
    mounted_datasets,
    provide_package,
    rehearsal_audio,
    verify_dataset,
)
from kit.runtime.own_post import OwnFunctionFailed
from kit.runtime.post import PostProcessing
from kit.runtime.rows import expected_rows, fill_rows, score_table, write_table
from kit.runtime.signs import apply_signs
from kit.runtime.trees import load_rescorers, rescore_files

BUDGET_VARIABLE = "BIRDCLEF_BUDGET_S"
SUBMISSION_FILE = "submission.csv"
REPORT_FILE = "report.json"
SCORING_SHARE = 0.95  # of the time limit; the rest is for the CSV, and for what Kaggle does around the notebook
LEAST_MARGIN_S = 1.0
FINAL_WRITES = 4  # blending and writing the final CSV is allowed the time of this many first ones
LAST_STEPS_MARGIN = 1.5  # on the time that is set aside for trees, and for the user's function
REHEARSAL_FILES = 4


def timed_crew(started: float, budget_s: float) -> Crew:
    """The short times are for a dry run's small budget. Under a competition's, a step hangs after 60 s."""
    margin_s = max(LEAST_MARGIN_S, (1 - SCORING_SHARE) * budget_s)
    patience_s = min(max(budget_s / 5, 2), 60)
    return Crew(usable_cores(), patience_s, started + budget_s - margin_s, grace_s=min(margin_s / 2, patience_s))


def write_submission(plan: dict[str, Any], started: float) -> None:
    """Run `plan`, counting its time limit from `started`, a `time.monotonic()` reading."""
    competition, layout = plan["competition"], plan["competition"]["layout"]
    input_root = Path(os.environ.get(INPUT_VARIABLE, "/kaggle/input"))
    budget_s = float(os.environ.get(BUDGET_VARIABLE, 60 * competition["limit_minutes"]))

    data = find_competition(input_root, competition["slug"])
    sample = pd.read_csv(data / layout["sample"], index_col=0, dtype=str)
    classes, sample_rows = [name.strip() for name in sample.columns], sample.index.dropna().tolist()
    if (post := PostProcessing(**plan["post"])).threshold is not None:
        classes = plan["classes"]
    if unknown := sorted(set(classes) - set(plan["classes"])):
        raise KitError(f"{data / layout['sample']}: the models do not know {unknown}. Build for this competition.")
    parts = verify_dataset(find_dataset(input_root, plan["manifest_sha256"]), mounted_datasets(input_root))
    for name, version in plan["packages"].items():
        provide_package(parts.values(), name, version)
    models = {folder.name: folder for folder in parts.values()}
    test_paths = list_audio(data / layout["test"])
    paths = test_paths or rehearsal_audio(data, layout, REHEARSAL_FILES)
    signs = plan.get("signs")  # a probe has no score rather than a wrong one

    def write(files: Sequence[FileScores], table: pd.DataFrame) -> None:
        windows = {file.path: lengths.rows(file) for file in files if test_paths}
        if post.threshold is None:
            filled = fill_rows(table, expected_rows(windows, sample_rows))
        else:
            filled = fill_birds(name_birds(table, post.threshold, post.nocall_below), windows, sample_rows)
        write_table(apply_signs(filled, signs) if signs else filled, Path(SUBMISSION_FILE))

    with timed_crew(started, budget_s) as crew:
        lengths = Lengths(crew, paths, competition["test_windows"], wait_s=crew.grace_s / 2)
        if test_paths:
            writing = time.monotonic()
            write([FileScores(path) for path in paths], score_table([], [], classes))
            crew.deadline -= FINAL_WRITES * (time.monotonic() - writing)
            if signs:
                Path(SUBMISSION_FILE).unlink()

        networks, members = load_networks(plan["members"], models, classes)
        windows = sum(lengths.rows(FileScores(path)) for path in paths)
        for rescorer, numbers in (rescorers := load_rescorers(plan["members"], models, classes)):
            window_s = rescorer.seconds_per_window(len(numbers), competition["test_windows"])
            crew.deadline -= LAST_STEPS_MARGIN * windows * window_s
        if paths and (own := post.own_function):
            with suppress(OwnFunctionFailed):  # it is dealt with if it fails on real scores
                file_s = own.seconds_per_file(competition["test_windows"], classes, paths[0].stem)
                crew.deadline -= LAST_STEPS_MARGIN * len(paths) * file_s
        print(f"{len(members)} models ready on {crew.size} cores after {time.monotonic() - started:.1f} s", flush=True)
        if not test_paths:
            print("No test audio: scoring other files, and writing the sample submission's rows", flush=True)
            log_speed()
            recheck_int8(plan, networks, models, data)
        ready = time.monotonic()
        files = (guard := Guard(crew, members, lengths)).score()
        if all(file.error for file in files) and not (test_paths and any(file.scores for file in files)):
            raise KitError(f"None of the {len(files)} audio files found could be scored. Check the competition's data.")
        if signs and (lacking := len(guard.incomplete()) + len(guard.mishaps)):
            raise KitError(f"This probe was cut short on {lacking} of {len(files)} files, so it measures nothing.")
        rescored, fault = rescore_files(files, rescorers), None
        try:
            write(files, score_table(rescored, members, classes, post))
        except OwnFunctionFailed as error:
            if signs or not test_paths:
                raise
            print(fault := str(error), flush=True)  # the submission is spent by now, so it goes without
            write(files, score_table(rescored, members, classes, replace(post, function=None)))
    names = [entry["run"] + ", shifted" * entry["shifted"] for entry in plan["members"]]
    write_report(guard, names, time.monotonic() - ready, fault)
    if crew.has_stragglers:  # one that comes back from OpenVINO while Python shuts down would abort the process
        atexit.register(os._exit, 0)


def write_report(guard: Guard, runs: Sequence[str], scoring_s: float, fault: str | None) -> None:
    """For the log, and for the dry run."""
    files, incomplete = guard.files.values(), [guard.files[path] for path in guard.incomplete()]
    unscored = sum(not file.scores for file in incomplete)
    dropped = [f"{unscored} of {len(files)} files, whose rows were filled"] if unscored else []
    for number, run in enumerate(runs):
        if lacking := sum(number not in file.scores for file in incomplete) - unscored:
            dropped.append(f"member {number + 1} ({run}) on {lacking} of {len(files)} files")
    windows, unreadable = sum(file.windows for file in files), [file.path.name for file in files if file.error]
    report = {
        "files": len(files),
        "windows": windows,
        "scoring_seconds": scoring_s,
        "full_window_seconds": guard.pace.cost(range(len(runs))) / guard.crew.size if dropped else None,
        "unreadable": unreadable,
        "out_of_time": unscored,
        "dropped": dropped,
        "fault": fault,
    }
    Path(REPORT_FILE).write_text(json.dumps(report), encoding="utf-8")
    for what in dropped:
        print(f"Dropped for lack of time: {what}", flush=True)
    print(f"Wrote {SUBMISSION_FILE}: {windows} windows scored, {len(unreadable)} files failed", flush=True)
