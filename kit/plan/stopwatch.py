"""Timings of the runtime and of the CPU. Runs as a capped process: a request file in, JSON out."""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from kit.runtime.ensemble import Member, score_files, usable_cores
from kit.runtime.network import Network
from kit.runtime.workload import measure_speed


def seconds_per_window(paths: Sequence[Path], member: Member) -> float:
    """With two files for each core, the better of two trials."""
    paths, trials = list(islice(cycle(paths), 2 * usable_cores())), []
    for _ in range(2):
        started = time.perf_counter()
        windows = sum(file.windows for file in score_files(paths, [member]))
        trials.append((time.perf_counter() - started) / windows)
    return min(trials)


def time_model(folder: Path, paths: Sequence[Path], classes: Sequence[str]) -> dict[str, float]:
    started = time.perf_counter()
    member = Network(folder, classes).as_member()
    load_s = time.perf_counter() - started
    front_end_s = seconds_per_window(
        paths, replace(member, encode=lambda tiles_wmf: tiles_wmf[:, 0, :1], classify=np.asarray)
    )
    network_s = max(0.0, seconds_per_window(paths, member) - front_end_s)
    return {"load_s": load_s, "front_end_s": front_end_s, "network_s": network_s}


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_bytes())
    audio = [Path(path) for path in request["audio"]]
    models = [time_model(Path(folder), audio, request["classes"]) for folder in request["models"]]
    print(json.dumps({"speed": measure_speed(), "models": models}))
