"""Timings of the runtime and of the CPU. Runs as a capped process: a request file in, JSON out."""

import json
import sys
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from kit.runtime.ensemble import DECODING, Member, score_files, usable_cores
from kit.runtime.network import Network
from kit.runtime.workload import measure_speed

TRIALS = 3
ENOUGH_S = 4  # a slow model is timed well enough in one


def seconds_per_window(paths: Sequence[Path], member: Member) -> list[float]:
    """The clock's time, split as the threads spent theirs: on decoding, the spectrogram and the network."""
    started = time.perf_counter()
    files = list(score_files(paths, [member]))
    window_s = (time.perf_counter() - started) / sum(file.windows for file in files)
    timings = [timing for file in files for timing in file.timings]
    parts = [sum(seconds for part, seconds in timings if part == wanted) for wanted in (DECODING, member.mel, 0)]
    return [window_s * seconds / sum(parts) for seconds in parts]


def time_model(folder: Path, paths: Sequence[Path], classes: Sequence[str]) -> dict[str, float]:
    """With two files for each core, as the median of a few trials."""
    started = time.perf_counter()
    member = Network(folder, classes).as_member()
    ready, trials = time.perf_counter(), list[list[float]]()
    while len(trials) < TRIALS and time.perf_counter() - ready < ENOUGH_S:
        trials.append(seconds_per_window(list(islice(cycle(paths), 2 * usable_cores())), member))
    parts = zip(("decoding_s", "spectrogram_s", "network_s"), np.median(trials, axis=0).tolist(), strict=True)
    return {"load_s": ready - started, **dict(parts)}


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_bytes())
    audio = [Path(path) for path in request["audio"]]
    models = [time_model(Path(folder), audio, request["classes"]) for folder in request["models"]]
    print(json.dumps({"speed": measure_speed(), "models": models}))
