"""Timing rivals fairly on a machine that has other things to do."""

import os
import time
from collections.abc import Callable, Mapping
from statistics import median

import psutil

from kit.plan.machine import kaggle_machine


def hold_to_kaggle() -> None:
    """Cap this process and its children. It must come before the first convolution, when the caps are read."""
    machine, process = kaggle_machine(), psutil.Process()
    os.environ["ONEDNN_MAX_CPU_ISA"] = os.environ["MKL_ENABLE_INSTRUCTIONS"] = machine.instruction_set
    os.environ["ATEN_CPU_CAPABILITY"] = machine.instruction_set.lower()
    if hasattr(process, "cpu_affinity"):
        process.cpu_affinity(process.cpu_affinity()[: machine.cores])


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def take_turns(timers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each timer's median reading."""
    readings = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: median(reading[name] for reading in readings) for name in timers}
