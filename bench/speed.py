"""Seconds per file of a build, from audio to CSV, side by side with another recipe's.

    python bench/speed.py BUILD SOUNDSCAPES --against "python other.py SOUNDSCAPES"

Both sides are capped to Kaggle's instruction set and take turns, and each figure is a median. The other command's
last line must be JSON with `seconds_per_file`. The clock starts once the models are compiled and warm.
"""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from kit.plan.machine import kaggle_machine
from kit.runtime.audio import list_audio
from kit.runtime.ensemble import Member, score_files, usable_cores
from kit.runtime.rows import score_table, write_table
from kit.ship.build import open_build
from kit.ship.predict import load_members


def time_kit(paths: Sequence[Path], members: Sequence[Member], classes: Sequence[str]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        write_table(score_table(score_files(paths, members), members, classes), Path(scratch, "submission.csv"))
        return (time.perf_counter() - started) / len(paths)


def time_other(command: str) -> float:
    printed = subprocess.run(shlex.split(command), stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(printed.splitlines()[-1])["seconds_per_file"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("soundscapes", type=Path)
    parser.add_argument("--against", metavar="COMMAND")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    os.environ["ONEDNN_MAX_CPU_ISA"] = kaggle_machine().instruction_set  # before OpenVINO is loaded
    build, paths = open_build(args.build), list_audio(args.soundscapes)
    members, classes = load_members(build), build.record.classes
    time_kit(paths[: usable_cores()], members, classes)
    kit_s, other_s = [], []
    for _ in range(args.rounds):
        kit_s.append(time_kit(paths, members, classes))
        if args.against:
            other_s.append(time_other(args.against))
    figures = {"files": len(paths), "models": len(members), "cores": usable_cores(), "kit_s": median(kit_s)}
    if other_s:
        figures |= {"other_s": median(other_s), "ratio": median(other_s) / median(kit_s)}
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
