"""What the notebook does: find the inputs, score the test soundscapes, and write submission.csv."""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kit.runtime.agreement import COMPARED_WINDOWS, MAX_AUC_LOSS, compare_networks, sample_tiles, split_audio
from kit.runtime.audio import list_audio
from kit.runtime.ensemble import FileScores, Member, score_files, usable_cores
from kit.runtime.errors import KitError
from kit.runtime.mounts import (
    INPUT_VARIABLE,
    MODELS_FOLDER,
    find_competition,
    find_dataset,
    provide_openvino,
    rehearsal_audio,
    verify_dataset,
)
from kit.runtime.network import Network
from kit.runtime.rows import expected_rows, fill_rows, score_table, write_table

BUDGET_VARIABLE = "BIRDCLEF_BUDGET_S"
SUBMISSION_FILE = "submission.csv"
REPORT_FILE = "report.json"
SCORING_SHARE = 0.95  # of the time limit; the rest is for the files in progress and the CSV
REHEARSAL_FILES = 4
RECHECK_LIMIT = MAX_AUC_LOSS + 0.001  # so that another CPU's rounding does not fail a model that only just passed


def score_and_log(paths: Sequence[Path], members: Sequence[Member], deadline: float) -> list[FileScores]:
    files = []
    for file in score_files(paths, members, deadline):
        files.append(file)
        if file.error:
            print(file.error, flush=True)
        if len(files) % 50 == 0:
            print(f"{len(files)} of {len(paths)} files", flush=True)
    if all(file.error for file in files):
        raise KitError(f"None of the {len(paths)} audio files found could be scored. Check the competition's data.")
    return files


def recheck_int8(entry: dict[str, Any], models: Path, paths: Sequence[Path], classes: Sequence[str]) -> None:
    """Compare a member with its float32 original on this CPU, which is not the one that it was planned on."""
    original, quantized = (Network(models / entry[key], classes) for key in ("original", "model"))
    if not (files_wmf := sample_tiles(paths, original.mel, COMPARED_WINDOWS)):
        raise KitError(f"{entry['run']}: there is no usable audio to check its INT8 on. Check the competition's data.")
    loss = compare_networks(original, quantized, files_wmf)
    finding = f"{entry['run']}: on this CPU and {len(files_wmf)} files, INT8 loses an estimated {loss:.4f} AUC"
    if loss > RECHECK_LIMIT:
        raise KitError(f"{finding}, where {RECHECK_LIMIT} is allowed. Plan with --precision f32, and build again.")
    print(finding, flush=True)


def write_submission(plan: dict[str, Any], started: float) -> None:
    """Run `plan`, counting its time limit from `started`, a `time.monotonic()` reading."""
    competition, layout = plan["competition"], plan["competition"]["layout"]
    input_root = Path(os.environ.get(INPUT_VARIABLE, "/kaggle/input"))
    budget_s = float(os.environ.get(BUDGET_VARIABLE, 60 * competition["limit_minutes"]))

    data = find_competition(input_root, competition["slug"])
    sample = pd.read_csv(data / layout["sample"], index_col=0, dtype=str)
    classes = [name.strip() for name in sample.columns]
    if unknown := sorted(set(classes) - set(plan["classes"])):
        raise KitError(f"{data / layout['sample']}: the models do not know {unknown}. Build for this competition.")

    dataset = find_dataset(input_root, plan["manifest_sha256"])
    verify_dataset(dataset)
    provide_openvino(dataset, plan["openvino"])
    models = dataset / MODELS_FOLDER
    members = [Network(models / entry["model"], classes).as_member(entry["weight"]) for entry in plan["members"]]
    ready = time.monotonic()
    print(f"{len(members)} models ready on {usable_cores()} cores after {ready - started:.1f} s", flush=True)

    test_paths = list_audio(data / layout["test"])
    if not test_paths:
        # A commit run. It is the only run that shows a log, so it should meet whatever can go wrong.
        print("No test audio: scoring other files, and writing the sample submission's rows", flush=True)
        if quantized := [entry for entry in plan["members"] if entry["original"]]:
            _, compared = split_audio(data, layout)
            for entry in quantized:
                recheck_int8(entry, models, compared, classes)
    paths = test_paths or rehearsal_audio(data, layout, REHEARSAL_FILES)
    files = score_and_log(paths, members, started + SCORING_SHARE * budget_s)
    table = score_table(files, members, classes)
    rows = expected_rows(files if test_paths else [], sample.index.dropna().tolist(), competition["test_windows"])
    write_table(fill_rows(table, rows), Path(SUBMISSION_FILE))

    report = {
        "files": len(files),
        "windows": len(table),
        "scoring_seconds": time.monotonic() - ready,
        "unreadable": [file.path.name for file in files if file.error],
        "out_of_time": sum(file.scores_kwc is None and not file.error for file in files),
    }
    Path(REPORT_FILE).write_text(json.dumps(report), encoding="utf-8")
    print(f"Wrote {len(rows)} rows to {SUBMISSION_FILE}: {report}", flush=True)
