"""Choosing the runs that fit a time budget."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kit.data.folder import DataFolder
from kit.export.models import Int8Refused, Precision, export_run
from kit.plan.cost import ModelCost, fits, measure, project
from kit.plan.gate import pass_gate
from kit.plan.machine import kaggle_machine
from kit.plan.plan import Plan, PlanMember
from kit.plan.speed import kaggle_slowdown
from kit.runtime.errors import KitError
from kit.train.run import Run, comparable_aucs, open_run

log = logging.getLogger(__name__)

MIN_SPEED_UP = 1.05
FLOAT_ONLY: tuple[Precision, ...] = ("f32",)


@dataclass(frozen=True)
class Candidate:
    run: Run
    precision: Precision
    cost: ModelCost  # of one of its models; the folds of a run cost the same
    auc: float | None


def make_plan(
    folders: Sequence[Path], data: DataFolder, budget_s: float, keep_all: bool, int8: bool = True, smoothing: float = 0
) -> Plan:
    """Equal weights for all runs; or for those that fit the budget, taking the best validated first."""
    runs = [open_run(folder) for folder in {folder.resolve(): folder for folder in folders}.values()]
    for run in runs:
        run.require_classes(data.classes)
    exports = {
        (run.folder, precision): export_run(run, data, precision)[0]
        for run in runs
        for precision in (safe_precisions(run, data) if int8 else FLOAT_ONLY)
    }
    log.info("Timing the models")
    timings = measure(list(exports.values()), data.other_audio(2 * kaggle_machine().cores), data.classes)
    costs, slowdown = dict(zip(exports, timings.models, strict=True)), kaggle_slowdown(timings.speed)
    candidates = [
        fastest_candidate(run, auc, costs[run.folder, "f32"], costs.get((run.folder, "int8")))
        for run, auc in zip(runs, comparable_aucs(runs), strict=True)
    ]

    def projected_s(chosen: Sequence[Candidate]) -> float:
        folds = [candidate.cost for candidate in chosen for _ in candidate.run.record.weights]
        front_ends = {candidate.run.record.recipe.mel: candidate.cost.front_end_s for candidate in chosen}
        window_s = sum(front_ends.values()) + sum(cost.network_s for cost in folds)
        return project(slowdown, sum(cost.load_s for cost in folds), window_s, data.competition)

    chosen: list[Candidate] = []
    for candidate in candidates if keep_all else sorted(candidates, key=lambda candidate: -(candidate.auc or 0)):
        if keep_all or fits(projected_s([*chosen, candidate]), budget_s):
            chosen.append(candidate)
        else:
            log.info("Leaving out %s, which does not fit the budget", candidate.run.folder)
    if not chosen:
        cheapest_s = min(projected_s([candidate]) for candidate in candidates)
        raise KitError(
            f"No run fits {budget_s:.0f} s with a margin: the cheapest needs {cheapest_s:.0f} s on Kaggle. "
            "Raise --budget, or train a smaller model or fewer folds."
        )
    if not fits(projected_s(chosen), budget_s):
        log.warning("These runs do not fit the budget together. Without --all, the plan keeps those that do.")
    members = [
        PlanMember(run=c.run.folder, weight=1 / len(chosen), precision=c.precision, validation_auc=c.auc)
        for c in chosen
    ]
    return Plan(members=members, smoothing=smoothing, projected_seconds=round(projected_s(chosen), 1))


def safe_precisions(run: Run, data: DataFolder) -> tuple[Precision, ...]:
    try:
        loss = max(audition.estimated_loss for audition in pass_gate(run, data))
    except Int8Refused as error:
        log.info("%s cannot run in INT8: %s", run.folder, error)
        return FLOAT_ONLY
    log.info("%s passes the gate: INT8 loses an estimated %.4f AUC", run.folder, loss)
    return (*FLOAT_ONLY, "int8")


def fastest_candidate(run: Run, auc: float | None, f32: ModelCost, int8: ModelCost | None) -> Candidate:
    if int8 and MIN_SPEED_UP * int8.network_s < f32.network_s:
        return Candidate(run, "int8", int8, auc)
    if int8:
        log.info("%s stays in float32, since INT8 gains too little on this CPU", run.folder)
    return Candidate(run, "f32", f32, auc)
