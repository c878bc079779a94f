"""For a competition that is scored by row F1: a design's thresholds, and whether its trees earn their place."""

from dataclasses import replace

import numpy as np

from kit.data.row_f1 import Thresholder
from kit.plan.design import Design
from kit.plan.resampling import Interval, Reals
from kit.plan.search import FOLDS, Choice
from kit.plan.steps import with_trees
from kit.plan.trial import Trial

UNTUNED_THRESHOLD = 0.5
LIKELY = 0.84  # one standard error


def settle_thresholds(choice: Choice, trial: Trial | None, may_drop_trees: bool) -> Interval | None:
    """Complete the choice. Return its F1, with each fifth of the files under the thresholds that suit the rest."""
    design = choice.design
    if not trial or trial.evidence.scores.keys().isdisjoint(design.numbers):
        _guess(choice, UNTUNED_THRESHOLD)
        return None
    if trial.evidence.kind != "soundscapes":
        _guess(choice, _tried(design, trial)[0][0])
        return None
    thresholds, f1_b = _tried(design := with_trees(trial.candidates, design), trial)
    if may_drop_trees and any(seat.rescored for seat in design.seats):
        bare = replace(design, seats=tuple(replace(seat, rescored=False) for seat in design.seats))
        bare_thresholds, bare_b = _tried(bare, trial)
        choice.decisions["trees"] = f"kept; they change the F1 by {f1_b[0] - bare_b[0]:+.4f}"
        if (loss := bare_b[0] - f1_b[0]) > trial.whole.margin(bare_b - f1_b, LIKELY):
            design, thresholds, f1_b = bare, bare_thresholds, bare_b
            choice.decisions["trees"] = f"left out, since they lose {loss:.4f} of F1"
    values = dict(zip(("threshold", "nocall_below"), thresholds, strict=True))
    choice.design = replace(design, post=design.post.model_copy(update=values))
    return trial.whole.score_interval(f1_b) if trial.evidence.judge.bundles > 1 else None


def _guess(choice: Choice, threshold: float) -> None:
    """Recordings all hold a bird, so they say little about `nocall`."""
    choice.design = replace(choice.design, post=choice.design.post.model_copy(update={"threshold": threshold}))
    choice.decisions["threshold"] = f"{threshold:g} is a guess, and no trees are used. Add labelled soundscapes."


def _tried(design: Design, trial: Trial) -> tuple[tuple[float, float], Reals]:
    """The thresholds for all the files, and the held-out F1 of the sample and its resamples."""
    evidence, judge = trial.evidence, trial.evidence.judge
    thresholder = Thresholder(evidence.truth_wc[judge.labelled_w], trial.scores(design, trial.whole)[judge.labelled_w])
    bundle_w = judge.bundle_w[judge.labelled_w]
    f1_w = thresholder.f1_w(*(thresholds := thresholder.tune()))
    for first in range(min(FOLDS, judge.bundles) if judge.bundles > 1 else 0):
        own_w = bundle_w % FOLDS == first
        f1_w[own_w] = thresholder.f1_w(*thresholder.tune(rows=~own_w))[own_w]
    sums_g, rows_g = np.bincount(bundle_w, f1_w), np.bincount(bundle_w)
    return thresholds, np.append(f1_w.mean(), (sums_g.sum() - sums_g) / (rows_g.sum() - rows_g).clip(min=1))
