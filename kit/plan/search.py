"""Choosing a design. It starts from equal weights and the published defaults, which only clear evidence overturns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kit.plan.belief import DRAWS, PublicScore, auc_of, believe
from kit.plan.cost import Pricing, TooSlow
from kit.plan.design import Candidate, Design, Seat
from kit.plan.post import Post
from kit.plan.resampling import Interval, Sample
from kit.plan.standing import accord, assumed_likeness, local_scores, measured_likeness
from kit.plan.steps import PUBLISHED_SMOOTHING, challenge, list_steps
from kit.plan.team import TeamModel
from kit.plan.trial import Trial
from kit.runtime.blend import percentiles

FOLDS = 5
HARMFUL = "too weak"


@dataclass
class Choice:
    design: Design
    left_out: dict[int, str] = field(default_factory=dict)  # why
    decisions: dict[str, str] = field(default_factory=dict)  # by step
    believed: dict[int, float] = field(default_factory=dict)  # each run's AUC after shrinking


@dataclass(frozen=True)
class Search:
    candidates: Sequence[Candidate]
    pricing: Pricing
    budget_s: float  # less its margin
    trial: Trial | None = None
    public: Sequence[PublicScore] = ()
    smoothing: float | None = None  # the user's
    is_refined: bool = True  # the steps are judged by AUC, which says little of what they do to another metric

    def choose(self, sample: Sample | None) -> Choice:
        """On the labels of `sample` alone."""
        smoothing = PUBLISHED_SMOOTHING if self.smoothing is None else self.smoothing
        choice = Choice(Design((), Post(smoothing=smoothing)))
        team, model = self._choose_team(sample, choice.left_out)
        if model.is_informed:
            choice.believed = {n: float(auc_of(model.quality_bm[0, n])) for n in self._affordable}
        # An outside model's scores are on a scale of their own, and ranks have none.
        by_rank = self.is_refined and len(team) > 1 and any(self.candidates[number].is_outside for number in team)
        post = Post(smoothing=smoothing, blend="rank") if by_rank else choice.design.post
        choice.design = Design(self._with_folds(team), post)
        if not (self.trial and sample and self.is_refined):
            return choice
        dropped = [number for number, why in choice.left_out.items() if why == HARMFUL and number not in team]
        recalls = [self._with_folds([*team, *back]) for back in (dropped[-1:], dropped[::-1])]
        for step in list_steps(self.trial, sample, model, len(team), self._is_allowed, self.smoothing is None, recalls):
            if step.obstacle:
                choice.decisions[step.name] = f"the default, and not judged, since {step.obstacle}"
            elif rivals := [design for design in step.rivals(choice.design) if design != choice.design]:
                choice.design, choice.decisions[step.name] = challenge(
                    self.trial, sample, choice.design, rivals, step.tries
                )
        return choice

    def estimate(self) -> Interval | None:
        """Each fifth of the files is scored by the design that the whole search finds without it."""
        if not self.trial or (bundles := (judge := self.trial.evidence.judge).bundles) < 2:
            return None
        scores_wc = np.zeros(self.trial.evidence.truth_wc.shape, np.float32)
        for first in range(min(FOLDS, bundles)):
            rest = judge.sample(without=(held_out := range(first, bundles, FOLDS)))
            design, held_out_w = self.choose(rest).design, np.isin(judge.bundle_w, held_out)
            if 2 * len(self.trial.evidence.scores.keys() & design.numbers) < len(design.numbers):
                return None  # it would be the score of a few members, and not the plan's
            # As percentiles, since the designs may differ in scale.
            scores_wc[held_out_w] = percentiles(self.trial.scores(design, rest))[held_out_w]
        return self.trial.whole.score_interval(self.trial.whole.aucs(judge.tally(scores_wc)))

    def _fits(self, seats: Sequence[Seat]) -> bool:
        return self.pricing.seconds(seats) <= self.budget_s

    def _is_allowed(self, seats: Sequence[Seat]) -> bool:
        if not self._fits(seats):
            return False
        return bool(np.any([self.candidates[seat.number].known_c for seat in seats], axis=0).all())

    def _choose_team(self, sample: Sample | None, left_out: dict[int, str]) -> tuple[list[int], TeamModel]:
        """In the guard's order. A run that fits stays, unless it surely does harm."""
        trial, price = self.trial, self.pricing.of_counts
        local = local_scores(trial, sample) if trial and sample else None
        likeness_mm = measured_likeness(trial, sample) if trial and sample else assumed_likeness(self.candidates)
        known_km, classes_k = np.unique([each.known_c for each in self.candidates], axis=1, return_counts=True)
        blank = TeamModel(np.ones((1, len(likeness_mm))), likeness_mm, known_km.T, classes_k / classes_k.sum())

        quality_bm = np.zeros((1 + DRAWS, len(likeness_mm)))  # a dropped run keeps its last

        def pruned(team: list[int]) -> tuple[list[int], TeamModel]:
            """The belief is formed anew each time, or one useless run would make the others' noise look real."""
            runs = [(self.candidates[number].run_id, self.candidates[number].setting) for number in team]
            if (own_bt := believe(runs, local, self.public, accord(trial, likeness_mm, team) if trial else {})) is None:
                return team, blank
            quality_bm[:, team] = own_bt
            if (worst := (model := replace(blank, quality_bm=quality_bm)).harmful(team)) is None:
                return team, model
            left_out[worst] = HARMFUL
            return pruned([number for number in team if number != worst])

        team, model = pruned(self._affordable)
        if not model.is_informed:
            team = self._as_given(team)
        elif not self._fits([Seat(number) for number in team]):
            team = model.best_within(team, price, self.budget_s)
            # A weak run may be the only cheap way to every class.
            if not self._is_allowed([Seat(number) for number in team]):
                team = model.best_within(self._affordable, price, self.budget_s)
        if not self._is_allowed([Seat(number) for number in team]):
            raise TooSlow("The runs that fit the budget together do not know every class. Raise --budget.")
        left_out |= {n: "does not fit" for n in range(len(self.candidates)) if n not in team and n not in left_out}
        return model.in_order_of_value(team, price) if model.is_informed else team, model

    @cached_property
    def _affordable(self) -> list[int]:
        return [number for number in range(len(self.candidates)) if self._fits([Seat(number)])]

    def _as_given(self, pool: Sequence[int]) -> list[int]:
        """Without evidence, the user's order is the best guess. Runs that bring more classes come first."""
        team: list[int] = []
        known_c = np.zeros_like(self.candidates[0].known_c)
        while rest := [n for n in pool if n not in team and self._fits([Seat(each) for each in (*team, n)])]:
            team.append(max(rest, key=lambda number: (self.candidates[number].known_c & ~known_c).sum()))
            known_c |= self.candidates[team[-1]].known_c
        return team

    def _with_folds(self, team: Sequence[int]) -> tuple[Seat, ...]:
        """Further folds add less than another run does, so they take the time that is left."""
        seats = [Seat(number) for number in team]
        for folds in range(2, max(self.candidates[number].folds for number in team) + 1):
            for place, seat in enumerate(seats):
                more = [*seats[:place], replace(seat, folds=folds), *seats[place + 1 :]]
                if folds <= self.candidates[seat.number].folds and self._fits(more):
                    seats[place] = more[place]
        return tuple(seats)
