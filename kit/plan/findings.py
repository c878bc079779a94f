"""What a plan's report shows: each run's gain and cost, and the weakest species."""

from dataclasses import dataclass, replace

import numpy as np

from kit.export.models import Precision
from kit.plan.design import Design, Seat
from kit.plan.planner import Planned
from kit.plan.resampling import Interval, mean_of_known

WEAKEST = 15


@dataclass(frozen=True)
class RunFinding:
    """Gain and cost are what it adds to the members above it, or if it is left out, to the whole plan."""

    run: str
    precision: Precision
    added_seconds: float
    total_seconds: float
    alone_seconds: float
    left_out: str | None = None
    share: float = 0.0
    models: str = ""
    alone_auc: float | None = None
    public_score: float | None = None
    believed_auc: float | None = None
    total_auc: float | None = None
    gain: Interval | None = None


@dataclass(frozen=True)
class SpeciesFinding:
    species: str
    positives: int
    auc: float


@dataclass(frozen=True)
class Findings:
    runs: list[RunFinding]  # the members in the guard's order, then the others
    decisions: dict[str, str]
    weakest: list[SpeciesFinding]
    notes: list[str]


def examine(planned: Planned) -> Findings:
    search, design, trial = planned.search, planned.choice.design, planned.search.trial
    seats, total = design.seats, sum(seat.weight for seat in design.seats)
    others = [Seat(n, total / len(seats)) for n in range(len(search.candidates)) if n not in design.numbers]
    teams = [seats[:size] for size in range(1, len(seats) + 1)] + [(*seats, seat) for seat in others]
    runs, public = [], {each.run_id: each.score for each in search.public}
    for team in teams:
        seat, candidate = team[-1], search.candidates[team[-1].number]
        seconds, is_member = search.pricing.seconds(team), seat in seats
        folds = [f"{seat.folds} of {candidate.folds} folds"] * (is_member and candidate.folds > 1)
        finding = RunFinding(
            run=candidate.name,
            precision=planned.precisions[seat.number],
            added_seconds=seconds - (search.pricing.seconds(team[:-1]) if team[:-1] else 0),
            total_seconds=seconds,
            alone_seconds=search.pricing.seconds([seat]),
            left_out=None if is_member else planned.choice.left_out.get(seat.number, "gives way to the shifted pass"),
            public_score=public.get(candidate.run_id),
            believed_auc=planned.choice.believed.get(seat.number),
            share=is_member * seat.weight / total,
            models=", ".join(folds + ["shifted"] * seat.shifted + ["rescored"] * seat.rescored),
        )
        runs.append(finding)
    if not trial:
        return Findings(runs, planned.choice.decisions, [], _notes(planned))

    whole, alone = trial.whole, trial.alone(trial.whole)
    aucs = dict(zip(teams, trial.aucs([Design(team, design.post) for team in teams], whole), strict=True))
    for index, team in enumerate(teams):
        if team[-1].number in alone and np.isfinite(own := mean_of_known(alone[team[-1].number][0])):
            follows_judged = any(seat.number in alone for seat in team[:-1])
            gain = whole.difference_interval(aucs[team] - aucs[team[:-1]]) if follows_judged else None
            runs[index] = replace(runs[index], alone_auc=float(own), total_auc=float(aucs[team][0]), gain=gain)
    aucs_c, classes = whole.class_aucs(*trial.tallies([design], whole))[0], trial.evidence.classes
    lowest = aucs_c.argsort()[: min(WEAKEST, np.isfinite(aucs_c).sum())]
    weakest = [SpeciesFinding(classes[c], int(whole.positives_c[c]), float(aucs_c[c])) for c in lowest]
    return Findings(runs, planned.choice.decisions, weakest, _notes(planned))


def _notes(planned: Planned) -> list[str]:
    search, notes = planned.search, []
    if not search.trial:
        advice = "Runs are taken in the order given. To have them judged, add labelled soundscapes or train with folds."
        return [advice] if planned.plan.evidence and not search.public and len(search.candidates) > 1 else []
    evidence = search.trial.evidence
    if any(each.chose_on_soundscapes for each in search.candidates) and evidence.kind == "soundscapes":
        notes.append("These soundscapes also chose epochs or rounds in training, so the scores are a little high.")
    if evidence.kind != "soundscapes":
        notes.append("Recordings are easier than the test's soundscapes, so the leaderboard's score will be lower.")
    elif evidence.lacks_folds:
        notes.append("Not all folds fit, so each run is judged by its first. Further folds add a little to that.")
    if unjudged := [each.name for number, each in enumerate(search.candidates) if number not in evidence.scores]:
        notes.append(
            f"Not judged, since they trained on that audio: {', '.join(unjudged)}. `birdclef queue` can score them."
        )
    return notes
