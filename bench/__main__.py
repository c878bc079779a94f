"""Inference speed under Kaggle's caps: beside a baseline, beside other runtimes, and stage by stage.

    make bench ARGS="--data DATA --runs RUN... --baseline SCRIPT"

All are optional. Without --data the audio is generated, and without --runs the models are barely trained.
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

from bench.breakdown import break_down, plot
from bench.cases import make_cases
from bench.denormals import compare_denormals
from bench.ratios import compare_scores, compare_speed
from bench.runtimes import compare_runtimes
from bench.timing import hold_to_kaggle
from kit.data.competition import load_competition
from kit.data.folder import DataFolder
from kit.data.metrics import SOLUTION_FILE
from kit.data.synthetic import generate_competition
from kit.runtime.audio import RATE_HZ, count_samples
from kit.runtime.crew import usable_cores
from kit.runtime.errors import InputError, KitError
from kit.runtime.mounts import other_soundscapes
from kit.runtime.network import openvino_core
from kit.runtime.workload import measure_gflops
from kit.train.run import open_run

FILES = 8


def show(title: str, rows: Mapping[str, Mapping[str, Any]], digits: int = 3) -> None:
    print(f"\n{title}\n{pd.DataFrame.from_dict(dict(rows), orient='index').round(digits).to_string()}", flush=True)


def link_soundscapes(data: DataFolder, folder: Path) -> list[Path]:
    """A folder of Ogg files of one length, as the baseline needs."""
    soundscapes = other_soundscapes(data.root, data.competition.layout.model_dump())
    found = [path for path in soundscapes if path.suffix == ".ogg"][: 4 * FILES]
    if not found:
        raise InputError(f"{data.root}: has no .ogg soundscapes outside its test set. Give another --data, or none.")
    alike = [path for path in found if count_samples(path) == count_samples(found[0])]
    folder.mkdir()
    for number, path in zip(range(FILES), cycle(alike)):
        (folder / f"{number}.ogg").symlink_to(path.resolve())
    return sorted(folder.iterdir())


def run_benchmarks(args: argparse.Namespace, work: Path) -> None:
    competition, runs = load_competition(), [open_run(folder) for folder in args.runs]
    if not args.data:
        generate_competition(work / "data", competition, test_files=1, windows=competition.test_windows)
    data = DataFolder(args.data or work / "data", competition)
    paths, cases = link_soundscapes(data, work / "audio"), list(make_cases(runs, data, work))

    cpu, cores = openvino_core().get_property("CPU", "FULL_DEVICE_NAME").strip(), usable_cores()
    core_gflops, length_s = measure_gflops() / cores, count_samples(paths[0]) / RATE_HZ
    print(f"\n{cpu}: {cores} cores of {core_gflops:.0f} GFLOPS under AVX2. {FILES} files of {length_s:.0f} s.")
    for case in cases:
        print(f"{case.name}: {case.remarks}")
    baseline = args.baseline and (args.baseline_python, args.baseline)
    speeds = {case.name: compare_speed(case, paths, baseline, work, args.rounds) for case in cases}
    show("Seconds for each file, from audio to CSV", speeds)
    if (data.root / SOLUTION_FILE).is_file():
        show("Macro AUC on the test soundscapes", {case.name: compare_scores(case, data) for case in cases}, 4)
    times = compare_runtimes(cases[-1], paths[: 2 * cores], work, args.rounds)
    show(f"Seconds for each file by runtime: {cases[-1].name}", {name: {"seconds": s} for name, s in times.items()})
    builds = {f"{c.name}: {kind}": getattr(c, kind) for c in cases for kind in ("float32", "default")}
    stages = {name: break_down(build, paths[0], core_gflops, work) for name, build in builds.items()}
    show("Seconds of one core for each file", stages)
    if args.plot:
        plot(pd.DataFrame(stages).T, args.plot)
    show("One tile through efficientnet_b0 in float32", compare_denormals(cases[0].runs[0], paths[0]), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a competition folder")
    parser.add_argument("--runs", type=Path, nargs="+", default=[], help="one-fold runs of `standard` and `paper-2024`")
    parser.add_argument("--baseline", type=Path, help="the script to beat; docs/performance.md has its interface")
    parser.add_argument("--baseline-python", type=Path, default=sys.executable, help="if it needs other libraries")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw where the time goes")
    args = parser.parse_args()
    if args.baseline and not args.baseline.is_file():
        parser.error(f"{args.baseline}: no such file")
    hold_to_kaggle()
    logging.getLogger("kit").addHandler(logging.StreamHandler())
    logging.getLogger("kit").setLevel(logging.INFO)
    try:
        with tempfile.TemporaryDirectory(prefix="birdclef-bench-") as work:
            run_benchmarks(args, Path(work))
    except KitError as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
