"""From runs to a plan: time them, weigh the evidence, and choose."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kit.data.folder import DataFolder
from kit.data.taxa import read_taxa
from kit.export.models import Precision
from kit.plan.belief import PublicScore
from kit.plan.cost import Pricing, TooSlow, usable_seconds
from kit.plan.design import Design, Seat, as_candidates
from kit.plan.evidence import EvidenceKind
from kit.plan.plan import Plan, PlanMember
from kit.plan.post import Post
from kit.plan.resampling import Interval
from kit.plan.search import Choice, Search
from kit.plan.sources import gather_evidence, labelled_evidence
from kit.plan.tariff import Tariff
from kit.plan.thresholds import settle_thresholds
from kit.plan.trial import Trial
from kit.train.run import Run, comparable_aucs, open_runs, require_classes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wishes:
    budget_s: float
    keep_all: bool = False
    int8: bool = True
    smoothing: float | None = None
    evidence: EvidenceKind | None = None
    judged: bool = True  # without it, the runs are taken as given while they fit


@dataclass(frozen=True)
class Planned:
    plan: Plan
    choice: Choice
    search: Search
    precisions: Sequence[Precision]  # of every candidate


def make_plan(folders: Sequence[Path], data: DataFolder, wishes: Wishes, public: Sequence[PublicScore] = ()) -> Planned:
    runs = open_runs(folders)
    require_classes(runs, data.classes)
    candidates = as_candidates(runs, data.classes)
    is_judged, names_birds = wishes.judged and not wishes.keep_all, data.competition.names_birds
    smoothing = (wishes.smoothing or 0) if names_birds else wishes.smoothing
    evidence = gather_evidence(runs, data, wishes.evidence) if is_judged or names_birds else None
    trial = Trial(evidence, candidates, read_taxa(data)) if evidence else None
    settings = {run.setting for run in runs}
    if not (is_judged and data.competition.is_scored_by_auc and any(score.setting in settings for score in public)):
        public = []

    def on_soundscapes(folds: dict[int, int]) -> Trial | None:
        evidence = labelled_evidence(runs, data, folds)
        return Trial(evidence, candidates, read_taxa(data)) if evidence else None

    tariff = Tariff(runs, data, wishes.int8)
    while True:
        search = Search(
            candidates, tariff.pricing(), usable_seconds(wishes.budget_s), trial, public, smoothing, not names_birds
        )
        if wishes.keep_all:
            seats = tuple(Seat(number, folds=each.folds) for number, each in enumerate(candidates))
            choice = Choice(Design(seats, Post(smoothing=wishes.smoothing or 0)))
        else:
            _require_affordable(runs, search.pricing, wishes.budget_s)
            choice = search.choose(trial.whole if trial else None)
        lacks_folds = any(seat.folds < candidates[seat.number].folds for seat in choice.design.seats)
        if trial and trial.evidence.kind == "soundscapes" and lacks_folds and not trial.evidence.lacks_folds:
            # Judged on all its folds, a run would be credited with more than it can be given time for.
            trial = on_soundscapes(dict.fromkeys(range(len(runs)), 1))
        elif tariff.confirm(choice.design.numbers):
            break
    if search.pricing.seconds(choice.design.seats) > search.budget_s:
        log.warning("These runs do not fit the budget together. Without --all, the plan keeps those that do.")

    if names_birds:
        tuning = on_soundscapes({seat.number: seat.folds for seat in choice.design.seats}) or trial
        estimate = settle_thresholds(choice, tuning, may_drop_trees=not wishes.keep_all)
    else:
        estimate = search.estimate()
    plan = _as_plan(choice.design, runs, tariff.precisions, search, estimate)
    if wishes.keep_all:
        plan = plan.model_copy(update={"guard_order": "weight", "evidence": plan.evidence if trial else None})
    return Planned(plan, choice, search, tariff.precisions)


def _require_affordable(runs: Sequence[Run], pricing: Pricing, budget_s: float) -> None:
    ranked = enumerate(comparable_aucs(runs))
    seconds, _, cheapest = min((pricing.seconds([Seat(number)]), -(auc or 0), number) for number, auc in ranked)
    if seconds > usable_seconds(budget_s):
        fold = "one fold of " * (len(runs[cheapest].record.weights) > 1)
        raise TooSlow(
            f"No run fits a budget of {budget_s / 60:.3g} min. The cheapest is {fold}{runs[cheapest].folder}, which "
            f"takes {seconds / 60:.1f} min on Kaggle. Raise --budget to {math.ceil(seconds / usable_seconds(60))}m, "
            "or train a smaller model."
        )


def _as_plan(
    design: Design, runs: Sequence[Run], precisions: Sequence[Precision], search: Search, estimate: Interval | None
) -> Plan:
    aucs, total = comparable_aucs(runs), sum(seat.weight for seat in design.seats)
    members = [
        PlanMember(
            run=runs[seat.number].folder,
            weight=round(seat.weight / total, 6),
            precision=precisions[seat.number],
            folds=seat.folds if seat.folds < search.candidates[seat.number].folds else None,
            shifted=seat.shifted,
            rescored=seat.rescored,
            validation_auc=aucs[seat.number],
        )
        for seat in design.seats
    ]
    sources = [str(search.trial.evidence)] if search.trial else []
    if search.trial and (judged := len(search.trial.evidence.scores.keys() & design.numbers)) < len(members):
        sources[0] += f", for {judged} of the {len(members)} members"
    if search.public:
        sources.append(f"{len(search.public)} public score" + "s" * (len(search.public) > 1))
    return Plan(
        **design.post.post_settings(),
        members=members,
        guard_order="listed",
        evidence="; ".join(sources) or "none",
        expected_score=round(estimate.value, 4) if estimate else None,
        expected_low=round(estimate.low, 4) if estimate else None,
        expected_high=round(estimate.high, 4) if estimate else None,
        projected_seconds=round(search.pricing.seconds(design.seats), 1),
    )
