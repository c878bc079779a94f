"""Timings of the runtime and of the CPU. Runs as a capped process: a request file in, JSON out.

The models and the fixed workload take turns, so that a machine whose speed wanders treats them all alike.
"""

import json
import sys
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import pandas as pd

from kit.runtime.crew import usable_cores
from kit.runtime.ensemble import DECODING, Member, score_files
from kit.runtime.loading import open_network
from kit.runtime.workload import measure_speed

ROUNDS = 3
ENOUGH_S = 5  # for each model; a slow one is timed well enough in fewer rounds


def seconds_per_window(paths: Sequence[Path], member: Member) -> dict[str, float]:
    """The clock's time with two files for each core, split as the threads spent theirs."""
    started = time.perf_counter()
    files = list(score_files(list(islice(cycle(paths), 2 * usable_cores())), [member]))
    window_s = (time.perf_counter() - started) / sum(file.windows for file in files)
    timings = [timing for file in files for timing in file.timings]
    names = {DECODING: "decoding_s", member.front_end: "spectrogram_s", 0: "network_s"}
    parts = {name: sum(seconds for part, seconds in timings if part == key) for key, name in names.items()}
    return {name: window_s * seconds / sum(parts.values()) for name, seconds in parts.items()}


def time_models(folders: Sequence[Path], paths: Sequence[Path], classes: Sequence[str]) -> dict[str, Any]:
    speeds, loaded = [measure_speed()], []
    for folder in folders:
        started = time.perf_counter()
        loaded.append((open_network(folder, classes).as_member(), {"load_s": time.perf_counter() - started}))
    rounds, started = list[list[dict[str, float]]](), time.perf_counter()
    while len(rounds) < ROUNDS and time.perf_counter() - started < ENOUGH_S * len(folders):
        rounds.append([seconds_per_window(paths, member) | load for member, load in loaded])
        speeds.append(measure_speed())
    models = [pd.DataFrame(trials).median().to_dict() for trials in zip(*rounds, strict=True)]
    return {"speed": pd.DataFrame(speeds).median().to_dict(), "models": models}


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_bytes())
    models, audio = ([Path(path) for path in request[key]] for key in ("models", "audio"))
    print(json.dumps(time_models(models, audio, request["classes"])))
