"""The steps that refine a design. Each puts up a few rivals, and only clear evidence lets one take over."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kit.plan.design import Candidate, Design, Seat
from kit.plan.post import Post
from kit.plan.resampling import CONFIDENCE, Sample
from kit.plan.team import TeamModel
from kit.plan.trial import Trial
from kit.runtime.priors import site_and_hour

PUBLISHED_SMOOTHING = 0.1
KERNELS = (0.0, PUBLISHED_SMOOTHING, 0.2, (1, 1, 1), (1, 2, 4, 2, 1), (1, 1, 1, 1, 1))
BLENDS = ("probability", "logit", "rank", "minimum")
BOOSTS = ({"boost": 0.4}, {"boost": 0.4, "boost_top": 2}, {"file_mean": 0.2}, {"halve_below": 0.1})
PRIORS = (0.2, 0.4)
WEIGHT_STEPS = (0.5, 0.8)  # of the way from equal weights to the model's
FITTED_TRIES = 10
SMALLEST_TAXON = 5  # scored classes
MOST_SHIFTED_WINDOWS = 20_000  # over all members, which have to score them again
TOO_LONG = "scoring so many windows again would take long"
LEAST_GAIN = 0.0005

Allowed = Callable[[Sequence[Seat]], bool]


@dataclass(frozen=True)
class Step:
    name: str
    rivals: Callable[[Design], list[Design]]
    obstacle: str | None = None  # what keeps the evidence from judging it
    tries: int = 1  # how many blind guesses a rival is worth, if it was fitted to the same labels


def list_steps(
    trial: Trial,
    sample: Sample,
    model: TeamModel,
    members: int,
    is_allowed: Allowed,
    smoothing: bool,
    recalls: Sequence[tuple[Seat, ...]],
) -> Iterator[Step]:
    """`recalls` are the team with runs that the model dropped. The model may be wrong, so the labels get a say."""
    evidence = trial.evidence
    joined = None if evidence.is_continuous else "the labelled soundscapes are joined clips"
    placeless = None if len(set(map(site_and_hour, evidence.stems))) > 1 else "the files' names give no sites or hours"
    if evidence.kind != "soundscapes":
        joined = placeless = "that takes labelled soundscapes"

    yield Step("runs left out", lambda now: [replace(now, seats=s) for s in dict.fromkeys(recalls) if is_allowed(s)])
    if any(candidate.has_trees for candidate in trial.candidates):
        yield Step("trees", lambda now: [with_trees(trial.candidates, now)], joined)
    yield Step("weights", partial(reweighted, model), tries=FITTED_TRIES)
    yield Step("blend", partial(reblended, trial))
    if smoothing:
        yield Step("smoothing", partial(varied, [{"smoothing": kernel} for kernel in KERNELS]), joined)
        for taxon in [] if joined else minor_taxa(trial, sample):
            yield Step(f"smoothing of {taxon}", partial(taxon_smoothed, taxon))
    yield Step("file-level boost", partial(varied, BOOSTS), joined)
    yield Step("site and hour prior", partial(varied, [{"prior": weight} for weight in PRIORS]), placeless)
    if evidence.shifted or joined:
        is_large = members * len(evidence.truth_wc) > MOST_SHIFTED_WINDOWS
        yield Step("shifted pass", partial(shifted, is_allowed), joined or (TOO_LONG if is_large else None))


def challenge(trial: Trial, sample: Sample, holder: Design, rivals: Sequence[Design], tries: int) -> tuple[Design, str]:
    """The best rival that gains beyond the noise, allowing for how many were tried, or else the holder; and why."""
    held_b, *others = trial.aucs([holder, *rivals], sample)
    gains, level = [aucs_b - held_b for aucs_b in others], 1 - (1 - CONFIDENCE) / (tries * len(rivals))
    needed = [max(LEAST_GAIN, sample.margin(gains_b, level)) for gains_b in gains]
    best = max(range(len(rivals)), key=lambda index: (gains[index][0] > needed[index], gains[index][0]))
    gain, change = gains[best][0], describe_change(holder, rivals[best])
    if gain > needed[best]:
        return rivals[best], f"{change}, which gains {gain:.4f}"
    if gain >= LEAST_GAIN:
        return holder, f"unchanged; {change} gains {gain:.4f}, which is within the noise of {min(1, needed[best]):.4f}"
    return holder, "unchanged; nothing else gains"


def describe_change(before: Design, after: Design) -> str:
    if before.post != after.post:
        old, new = (each.post.model_dump(mode="json") for each in (before, after))
        return ", ".join(f"{key} = {value}" for key, value in new.items() if value != old[key]).replace("'", "")
    if [seat.rescored for seat in after.seats].count(True) > [seat.rescored for seat in before.seats].count(True):
        return "rescoring"
    if passes := sum(seat.shifted for seat in after.seats):
        return f"a second pass for {passes} of {len(after.seats)}"
    if added := len(after.seats) - len(before.seats):
        return f"taking {added} back"
    weights = [seat.weight for seat in after.seats]
    return f"weighting from {min(weights):g} to {max(weights):g}"


def varied(changes: Sequence[dict[str, Any]], now: Design) -> list[Design]:
    return [replace(now, post=Post(**now.post.post_settings() | change)) for change in changes]


def reblended(trial: Trial, now: Design) -> list[Design]:
    if any(trial.candidates[number].is_outside and number not in trial.evidence.scores for number in now.numbers):
        return []  # what suits the others says nothing of its scale
    return varied([{"blend": kind} for kind in BLENDS if kind != now.post.blend and len(now.seats) > 1], now)


def with_trees(candidates: Sequence[Candidate], now: Design) -> Design:
    return replace(now, seats=tuple(replace(seat, rescored=candidates[seat.number].has_trees) for seat in now.seats))


def reweighted(model: TeamModel, now: Design) -> list[Design]:
    best = model.best_weights(now.numbers)
    rivals = ((1 + step * (best - 1)).round(1).tolist() for step in WEIGHT_STEPS)
    return [
        replace(now, seats=tuple(replace(seat, weight=weight) for seat, weight in zip(now.seats, weights, strict=True)))
        for weights in rivals
    ]


def minor_taxa(trial: Trial, sample: Sample) -> list[str]:
    """Those with enough scored classes, but for the largest, which the common kernel already suits."""
    scored = np.array(trial.evidence.classes)[sample.positives_c > 0]
    sizes = {taxon: np.isin(scored, classes).sum() for taxon, classes in trial.taxa.items()}
    return [taxon for taxon in sorted(sizes, key=lambda taxon: -sizes[taxon])[1:] if sizes[taxon] >= SMALLEST_TAXON]


def taxon_smoothed(taxon: str, now: Design) -> list[Design]:
    kernels = [kernel for kernel in KERNELS if kernel != now.post.smoothing]
    return varied([{"taxon_smoothing": now.post.taxon_smoothing | {taxon: kernel}} for kernel in kernels], now)


def shifted(is_allowed: Allowed, now: Design) -> list[Design]:
    """A second pass for as many members as the spare time allows; or for all, in place of the last members."""
    twice, sizes = tuple(replace(seat, shifted=not seat.rescored) for seat in now.seats), range(len(now.seats), 0, -1)
    added, swapped = (twice[:size] + now.seats[size:] for size in sizes), (twice[:size] for size in sizes)
    largest = dict.fromkeys(next(filter(is_allowed, options), None) for options in (added, swapped))
    return [replace(now, seats=seats) for seats in largest if seats]
