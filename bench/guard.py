"""The guard against a real clock: a build with too little time, and on a machine that other processes slow down.

    python -m bench.guard BUILD --data DATA

DATA needs test soundscapes and a solution. Each is linked several times, so that a run lasts long enough.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from kit.data.folder import DataFolder
from kit.data.metrics import SOLUTION_FILE, macro_auc, read_predictions, read_solution
from kit.runtime.crew import usable_cores
from kit.runtime.rows import score_alone
from kit.ship.build import open_build
from kit.ship.execute import execute_notebook
from kit.ship.predict import load_members

CASES = {  # the budget, and when the machine becomes three times slower, both as shares of the time needed
    "Just enough time": (1.15, None),
    "60% of the time": (0.6, None),
    "30% of the time": (0.3, None),
    "Three times slower": (1.5, 0.0),
    "Three times slower from halfway": (1.3, 0.5),
}


@contextmanager
def rivals(after_s: float | None) -> Iterator[None]:
    """Two busy processes for each core."""
    code = f"import time\ntime.sleep({after_s})\nwhile True: pass"
    count = 0 if after_s is None else 2 * usable_cores()
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--copies", type=int, default=12)
    args = parser.parse_args()

    build = open_build(args.build)
    data = DataFolder(args.data, build.record.competition)
    once, originals = read_solution(data.root / SOLUTION_FILE), data.test_soundscapes()
    for entry, member in zip(build.record.members, load_members(build)[0], strict=True):
        print(f"{entry.run} alone: AUC {macro_auc(once, score_alone(member, originals, data.classes)):.4f}")
    truth = pd.concat(once.set_axis(f"{copy:03}-" + once.index) for copy in range(args.copies))
    with tempfile.TemporaryDirectory() as scratch:
        links = {Path(scratch, f"{copy:03}-{path.name}"): path for copy in range(args.copies) for path in originals}
        for link, path in links.items():
            link.symlink_to(path.resolve())
        csv = Path(scratch, "scores.csv")

        def run(name: str, budget_s: float, slow_after_s: float | None) -> float:
            with rivals(slow_after_s):
                result = execute_notebook(build, data, list(links), budget_s, csv)
            auc = macro_auc(truth, read_predictions(csv, truth))
            print(f"{name}: {result.seconds:.1f} of {budget_s:.1f} s, AUC {auc:.4f}, dropped {result.dropped}")
            return result.seconds

        needed_s = run("No limit", build.record.competition.limit_s, None)
        for name, (budget, slow_after) in CASES.items():
            run(name, budget * needed_s, slow_after and slow_after * needed_s)


if __name__ == "__main__":
    main()
