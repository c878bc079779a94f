"""The kit beside the baseline script, from audio to CSV."""

import json
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench.cases import Case
from bench.timing import seconds, take_turns
from kit.data.folder import DataFolder
from kit.data.metrics import SOLUTION_FILE, macro_auc, read_solution
from kit.runtime.crew import usable_cores
from kit.runtime.ensemble import score_files
from kit.runtime.mounts import MODELS_FOLDER
from kit.runtime.network import Network
from kit.runtime.rows import score_table, write_table
from kit.ship.build import Build
from kit.ship.predict import predict_table


def kit_timer(build: Build, paths: Sequence[Path], work: Path) -> Callable[[], float]:
    """Seconds for each file, once the models are compiled and warm, as the baseline counts them."""
    models = (build.dataset / MODELS_FOLDER / member.model for member in build.record.members)
    members = [Network(folder, build.record.classes).as_member() for folder in models]  # a repeat is compiled anew

    def write_csv(files: Sequence[Path]) -> None:
        write_table(score_table(score_files(files, members), members, build.record.classes), work / "submission.csv")

    write_csv(paths[: usable_cores()])
    return lambda: seconds(partial(write_csv, paths)) / len(paths)


def time_baseline(program: Sequence[Path], case: Case, folder: Path, work: Path) -> float:
    options = ["--work", str(work / "baseline"), "--classes", str(len(case.default.record.classes))]
    command = [*map(str, program), case.baseline, str(folder), *options, "--backbones", *case.backbones]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(printed.splitlines()[-1])["seconds_per_file"]


def compare_speed(
    case: Case, paths: Sequence[Path], baseline: Sequence[Path] | None, work: Path, rounds: int
) -> dict[str, object]:
    """`baseline` is a Python and the script that it runs."""
    timers = {"float32": kit_timer(case.float32, paths, work), "default": kit_timer(case.default, paths, work)}
    if baseline:
        timers["baseline"] = partial(time_baseline, baseline, case, paths[0].parent, work)
    times = take_turns(timers, rounds)
    ratios = {f"{name} ratio": times["baseline"] / times[name] for name in ("float32", "default")} if baseline else {}
    quantized = sum(member.original is not None for member in case.default.record.members)
    return {"in INT8": f"{quantized} of {len(case.runs)}", **times, **ratios}


def compare_scores(case: Case, data: DataFolder) -> dict[str, float | None]:
    truth, builds = read_solution(data.root / SOLUTION_FILE), {"float32": case.float32, "default": case.default}
    return {name: macro_auc(truth, predict_table(build, data.test_soundscapes())[0]) for name, build in builds.items()}
