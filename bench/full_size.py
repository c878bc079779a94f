"""The time and peak memory of every command and of the API, at a real competition's size and at multiples of it.

    python -m bench.full_size WORK [--scales 0.01 1 10] [--skip "check --html"]

The models are tiny and the soundscapes uncompressed, so that what the kit adds round them shows. Needs Linux.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from bench.sized import CLASSES, write_folder, write_ledger

FILES = {
    "birdclef.toml": 'competition = "birdclef-2026"\ndata = "data"\nleaderboard = "local"\nrecipe = "tiny.toml"',
    "tiny.toml": """
        model = { backbone = "resnet10t", pretrained = false, drop_stages = 3, width = 32 }
        mel = { n_mels = 32, hop = 1000 }
        train = { epochs = 1, samples_per_epoch = 256 }""",
    "grid.toml": 'recipe = "tiny.toml"\nseeds = 1\nvary = { train.lr = [1e-3, 2e-3] }',
    "groups.csv": "\n".join(["species,group", *(f"{name},{number % 2}" for number, name in enumerate(CLASSES))]),
}
STAND_IN = """
from pathlib import Path
from bench.stand_in import write_stand_in
from kit.train.run import open_run
write_stand_in(run := open_run(Path("runs/a")), run.record.classes, Path("stand-in"))"""
API_START = "from kit import api; FOLDER = {'data': 'data', 'competition': 'birdclef-2026'}"
STEPS = {  # in the order in which they depend on each other; those of the API are Python
    "--help": "--help",
    "check": "check",
    "check, again": "check",
    "preview": "preview",
    "train": "train --out runs/a",
    "api.train": "api.train('tiny.toml', **FOLDER, out='runs/b', settings={'train.seed': 1})",
    "import": "import stand-in/card.toml --out outside",
    "plan": "plan runs --precision f32",
    "api.plan": "api.plan('runs/a', **FOLDER, precision='f32')",
    "compare runs": "compare runs/a runs/b",
    "build": "build --no-wheels",
    "api.build": "api.build('plan.toml', **FOLDER, wheels=False)",
    "pseudo-label": "pseudo-label",
    "predict": "predict build data/test_soundscapes --out scores.csv",
    "predict, one long file": "predict build long.wav --out long.csv",
    "api.predict and api.score": "api.score(api.predict('build', 'data/test_soundscapes'), 'data/solution.csv')",
    "score": "score scores.csv data/solution.csv",
    "compare tables": "compare scores.csv scores.csv --solution data/solution.csv",
    "dry-run": "dry-run build",
    "submit": "submit build",
    "status": "status",
    "finals": "finals",
    "probe plan": "probe plan build --groups groups.csv",
    "probe run": "probe run",
    "probe report": "probe report",
    "probe compare": "probe compare campaign campaign",
    "grid": "grid grid.toml",
    "queue": "queue runs/b --precision f32",
    "check --html": "check --html report.html",
}


def run_python(arguments: list[str], work: Path) -> tuple[float, float]:
    """Its seconds, and the peak GB of its largest process."""
    variables = {"BIRDCLEF_CACHE": str(work / "cache"), "PYTHONPATH": str(Path(__file__).parents[1])}
    started = time.perf_counter()
    with (work / "log.txt").open("a") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=work, env=os.environ | variables, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{shlex.join(arguments)} failed. See {work / 'log.txt'}.")
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def time_steps(work: Path, scale: float, skipped: Collection[str]) -> dict[str, str]:
    work.mkdir(parents=True)
    with ProcessPoolExecutor(1) as pool:  # or each command's peak would begin at this process's
        pool.submit(prepare, work, scale).result()
    figures = {}
    for name, step in ((name, step) for name, step in STEPS.items() if name not in skipped):
        if name == "import":
            run_python(["-c", STAND_IN], work)
        is_python = step.startswith("api.")
        arguments = ["-c", f"{API_START}; {step}"] if is_python else ["-m", "kit.cli", *shlex.split(step)]
        figures[name] = "{:.1f} s, {:.1f} GB".format(*run_python(arguments, work))
        print(f"{scale:g} x {name}: {figures[name]}", flush=True)
    return figures


def prepare(work: Path, scale: float) -> None:
    write_ledger(work, write_folder(work, scale), scale)
    for name, text in FILES.items():
        (work / name).write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--scales", type=float, nargs="+", default=[0.01, 1, 10])
    parser.add_argument("--skip", nargs="+", choices=STEPS, default=[], metavar="STEP")
    given = parser.parse_args()
    table = {scale: time_steps(given.work.resolve() / f"{scale:g}", scale, given.skip) for scale in given.scales}
    print(pd.DataFrame(table).to_string())
