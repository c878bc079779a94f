"""Whether two runs, plans or tables of scores differ by more than the choice of files explains."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from kit.data.folder import DataFolder
from kit.data.metrics import read_predictions, read_solution
from kit.data.taxa import read_taxa
from kit.plan.design import Design, Seat, as_candidates
from kit.plan.evidence import Evidence, EvidenceKind, from_tables
from kit.plan.plan import Plan, PlanMember, open_members, read_plan
from kit.plan.post import Post, resolve_post
from kit.plan.resampling import Interval, Reals, Sample
from kit.plan.sources import gather_evidence
from kit.plan.trial import Trial
from kit.runtime.blend import percentiles
from kit.runtime.errors import InputError
from kit.runtime.rows import row_stem
from kit.train.run import Run, open_run, open_runs, require_classes


@dataclass(frozen=True)
class Difference:
    evidence: str
    scores: tuple[float, float]
    gap: Interval  # the first less the second
    notes: list[str] = field(default_factory=list)

    @property
    def is_clear(self) -> bool:
        return self.gap.low > 0 or self.gap.high < 0


def compare_ensembles(paths: Sequence[Path], data: DataFolder, kind: EvidenceKind | None) -> Difference:
    """Of two runs or plans."""
    trial, designs, plans = _try_ensembles(paths, data, kind)
    notes = _caveats(plans, trial.evidence)
    if unjudged := [each.name for number, each in enumerate(trial.candidates) if number not in trial.evidence.scores]:
        notes.append(f"Left out, since they trained on that audio: {', '.join(unjudged)}.")
    if trial.evidence.kind != "soundscapes" and any(each.has_teacher for each in trial.candidates):
        notes.append("A student scores too well here, since its teacher has heard these recordings.")
    if all(path.is_dir() for path in paths) and len({each.setting for each in trial.candidates}) > 1:
        notes.append("This compares two runs. To tell their settings apart from their seeds, use `birdclef grid`.")
    return _difference(str(trial.evidence), trial.whole, trial.aucs(designs, trial.whole), notes)


def _try_ensembles(
    paths: Sequence[Path], data: DataFolder, kind: EvidenceKind | None
) -> tuple[Trial, list[Design], list[Plan]]:
    """On the classes that they all know."""
    sides = [_open_ensemble(path, data) for path in paths]
    posts = [
        Post() if path.is_dir() else resolve_post(plan, data, path)
        for path, (plan, _) in zip(paths, sides, strict=True)
    ]
    runs = open_runs([run.folder for _, own in sides for run in own])
    if not (evidence := gather_evidence(runs, data, kind)):
        raise InputError(
            f"{data.root}: has no labelled audio that these runs did not train on. Add labelled soundscapes, or train "
            "with --set train.folds=5."
        )
    judged = {runs[number].folder.resolve() for number in evidence.scores}
    for path, (_, own) in zip(paths, sides, strict=True):
        if judged.isdisjoint(run.folder.resolve() for run in own):
            raise InputError(
                f"{path}: trained on so much of the {evidence} that too little is left to judge it. Add labelled "
                "soundscapes, or train with folds."
            )
    candidates, numbers = as_candidates(runs, data.classes), {run.folder.resolve(): n for n, run in enumerate(runs)}
    designs = [
        Design(
            tuple(
                Seat(numbers[member.run.resolve()], member.weight, shifted=member.shifted, rescored=member.rescored)
                for member in plan.members
            ),
            post,
        )
        for post, (plan, _) in zip(posts, sides, strict=True)
    ]
    shared_c = np.all([np.any([candidates[n].known_c for n in design.numbers], axis=0) for design in designs], axis=0)
    if not (evidence := replace(evidence, truth_wc=evidence.truth_wc & shared_c)).scored_classes:
        raise InputError(
            f"{paths[0]}: knows no labelled class that {paths[-1]} knows. Compare runs of the same classes."
        )
    return Trial(evidence, candidates, read_taxa(data)), designs, [plan for plan, _ in sides]


def class_aucs_of_plan(path: Path, data: DataFolder, run_ids: set[str]) -> pd.Series[float]:
    """On the best evidence, and NaN for a class that it cannot judge. The plan must still have these runs."""
    if {run.id for run in _open_ensemble(path, data)[1]} != run_ids:
        raise InputError(f"{path}: has other runs than when it was built. Build it again.")
    trial, designs, _ = _try_ensembles([path], data, None)
    return pd.Series(trial.whole.class_aucs(*trial.tallies(designs, trial.whole))[0], data.classes)


def compare_tables(paths: Sequence[Path], solution: Path) -> Difference:
    truth = read_solution(solution)
    truth = truth.iloc[np.argsort(truth.index.map(row_stem), kind="stable")]
    # As ranks, since float32 could tie scores that the tables tell apart.
    ranks = (percentiles(read_predictions(path, truth).loc[truth.index].to_numpy()) for path in paths)
    tables = {n: pd.DataFrame(ranks_wc, truth.index, truth.columns) for n, ranks_wc in enumerate(ranks)}
    evidence = from_tables("soundscapes", truth, tables, row_stem)
    whole = evidence.judge.sample()
    aucs = [whole.aucs(evidence.judge.tally(scores_wc)) for scores_wc in evidence.scores.values()]
    return _difference(f"{solution}: {evidence}", whole, aucs, [])


def _difference(evidence: str, sample: Sample, aucs: Sequence[Reals], notes: list[str]) -> Difference:
    first_b, second_b = aucs
    gap = sample.difference_interval(first_b - second_b)
    return Difference(evidence, (float(first_b[0]), float(second_b[0])), gap, notes)


def _open_ensemble(path: Path, data: DataFolder) -> tuple[Plan, list[Run]]:
    if path.is_dir():
        run = open_run(path)
        require_classes([run], [name for name in data.classes if name in run.record.classes] or data.classes)
        return Plan(members=[PlanMember(run=path)]), [run]
    return (plan := read_plan(path)), open_members(plan, data.classes, path)


def _caveats(plans: Sequence[Plan], evidence: Evidence) -> list[str]:
    members, notes = [member for plan in plans for member in plan.members], []
    if any(member.shifted or member.rescored for member in members) or any(
        plan.post_settings().keys() - {"blend", "threshold", "nocall_below"} for plan in plans
    ):
        if evidence.kind != "soundscapes":
            notes.append(
                "Post-processing, trees and shifted passes are left out, since this evidence cannot judge them."
            )
        elif not evidence.is_continuous:
            notes.append("These soundscapes are joined clips, and say nothing of steps that use neighbouring windows.")
    if any(plan.threshold is not None for plan in plans):
        notes.append("These are macro AUCs, before any threshold.")
    if any(member.folds for member in members):
        notes.append("Runs are scored with all their folds.")
    if any(str(plan.evidence).startswith(str(evidence)) for plan in plans):
        notes.append("A plan that was chosen on this evidence has a small head start.")
    return notes
