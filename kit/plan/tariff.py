"""Each run's precision and cost. Runs that differ only in their weights cost the same, so one of them is timed."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from kit.data.documents import fingerprint, read_json, write_json
from kit.data.folder import DataFolder
from kit.data.resources import cache_folder, file_stamp, runtime_hashes, source_hashes
from kit.export.models import Int8Refused, Precision, export_run, int8_method, shape_key
from kit.plan.cost import ModelCost, Pricing, Timings, measure
from kit.plan.gate import pass_gate
from kit.plan.machine import kaggle_machine
from kit.plan.speed import kaggle_slowdown
from kit.train.run import Run, comparable_aucs

log = logging.getLogger(__name__)

MIN_SPEED_UP = 1.05
SAME_SPEED = 0.33  # kept timings count while the CPU's rate is within this share of what it was

Model = tuple[str, Precision]  # with its shape


class Tariff:
    """INT8 is assumed wherever it is faster, until `confirm` has put a run through the gate."""

    def __init__(self, runs: Sequence[Run], data: DataFolder, int8: bool) -> None:
        self.runs, self.data, self.confirmed = runs, data, set[int]()
        by_rising_auc = sorted(zip(comparable_aucs(runs), runs, strict=True), key=lambda pair: pair[0] or 0)
        shapes, examples = list(map(shape_key, runs)), {shape_key(run): run for _, run in by_rising_auc}
        exports: dict[Model, Path] = {}
        for shape, run in examples.items():
            exports[shape, "f32"] = export_run(run, data, "f32")[0]
            try:
                exports |= {(shape, "int8"): export_run(run, data, "int8")[0]} if int8 else {}
            except Int8Refused as error:
                log.info("%s cannot run in INT8: %s", run.folder, error)
        costs = costs_on_kaggle(exports, data)
        self.costs = [{precision: cost for (key, precision), cost in costs.items() if key == each} for each in shapes]
        self.precisions = [faster_precision(run, own) for run, own in zip(runs, self.costs, strict=True)]

    def pricing(self) -> Pricing:
        costs = [own[precision] for own, precision in zip(self.costs, self.precisions, strict=True)]
        spectrograms = [run.front_end for run in self.runs]
        return Pricing(costs, spectrograms, self.data.competition.hidden_windows)

    def confirm(self, numbers: Sequence[int]) -> bool:
        """Whether these runs keep their precision."""
        before = list(self.precisions)
        for number in numbers:
            if self.precisions[number] == "int8" and number not in self.confirmed:
                self.confirmed.add(number)
                self.precisions[number] = gated_precision(self.runs[number], self.data)
        return self.precisions == before


def faster_precision(run: Run, costs: dict[Precision, ModelCost]) -> Precision:
    if "int8" in costs and MIN_SPEED_UP * costs["int8"].network_s < costs["f32"].network_s:
        return "int8"
    if "int8" in costs:
        log.info("%s stays in float32, since INT8 gains too little on this CPU", run.folder)
    return "f32"


def gated_precision(run: Run, data: DataFolder) -> Precision:
    try:
        loss = max(audition.estimated_loss for audition in pass_gate(run, data))
    except Int8Refused as error:
        log.info("%s cannot run in INT8: %s", run.folder, error)
        return "f32"
    log.info("%s passes the gate: INT8 loses an estimated %.4f AUC", run.folder, loss)
    return "int8"


def costs_on_kaggle(exports: dict[Model, Path], data: DataFolder) -> dict[Model, ModelCost]:
    """Each is projected by this CPU's speed at the time when it was measured."""
    audio, machine = data.other_audio(2 * kaggle_machine().cores), kaggle_machine().model_dump()
    code = source_hashes("plan/stopwatch.py"), runtime_hashes()
    method = fingerprint(code, int8_method(), machine, list(map(file_stamp, audio)))
    paths = {key: cache_folder() / "timings" / f"{fingerprint(key, method)}.json" for key in exports}
    if kept := {key: read_json(Timings, path) for key, path in paths.items() if path.is_file()}:
        gflops = measure().speed.gflops
        kept = {key: own for key, own in kept.items() if math.isclose(own.speed.gflops, gflops, rel_tol=SAME_SPEED)}
    if missing := [key for key in exports if key not in kept]:
        log.info("Timing the models")
        timings = measure([exports[key] for key in missing], audio, data.classes)
        for key, cost in zip(missing, timings.models, strict=True):
            kept[key] = Timings(speed=timings.speed, models=[cost])
            write_json(paths[key], kept[key])
    return {key: own.models[0].slowed(kaggle_slowdown(own.speed)) for key, own in kept.items()}
