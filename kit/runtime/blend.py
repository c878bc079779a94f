"""From the members' probabilities to one score for each window. Axes: w windows, c classes."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from kit.runtime.audio import Floats
from kit.runtime.ensemble import FileScores, Member

Blend = Literal["probability", "logit", "rank", "minimum"]

OPEN_UNIT = np.float32(1e-30), np.nextafter(np.float32(1), np.float32(0))


def finite_logit(scores_wc: Floats) -> Floats:
    return logit(scores_wc.clip(*OPEN_UNIT))


def percentiles(scores_wc: Floats) -> Floats:
    """Within each class, between 0 and 1. Tied scores share one. pandas takes four times as long."""
    ranks_cw = np.empty(scores_wc.shape[::-1], np.float32)
    for scores_w, ranks_w in zip(np.ascontiguousarray(scores_wc.T), ranks_cw, strict=True):
        _, place_w, counts = np.unique(scores_w, return_inverse=True, return_counts=True)
        ranks_w[:] = ((counts.cumsum() - counts / 2) / len(scores_w))[place_w]
    return np.ascontiguousarray(ranks_cw.T)


def to_scale(kind: Blend, scores_wc: Floats) -> Floats:
    """A run's probabilities as `combine` takes them."""
    return finite_logit(scores_wc) if kind == "logit" else percentiles(scores_wc) if kind == "rank" else scores_wc


def combine(kind: Blend, runs_wc: Iterable[Floats], weights: Sequence[ArrayLike]) -> Floats:
    """A weight is one number, or one for each class. A class that no run has a weight for gets a constant."""
    weights_rc = np.array(weights, np.float32).reshape(len(weights), -1)
    shares_rc = weights_rc / weights_rc.sum(axis=0).clip(min=OPEN_UNIT[0])
    total_wc = None
    for scores_wc, share_c in zip(runs_wc, shares_rc, strict=True):
        if total_wc is None:
            total_wc = np.full_like(scores_wc, kind == "minimum")
        if kind == "minimum":
            np.minimum(total_wc, scores_wc, out=total_wc, where=share_c > 0)
        else:
            total_wc += share_c * scores_wc
    assert total_wc is not None
    return expit(total_wc) if kind == "logit" else total_wc.clip(max=1)


def team_scores(files: Sequence[FileScores], team: Collection[int], members: Sequence[Member], kind: Blend) -> Floats:
    """(w, c) over all the files. A run's folds and passes are averaged first, as they are in its validation."""
    runs: dict[Hashable, list[int]] = defaultdict(list)
    for number in team:
        runs[members[number].run or number].append(number)

    def mean_of(numbers: list[int]) -> Floats:
        heard = (np.concatenate([file.scores[number] for file in files]) for number in numbers)
        return combine("probability", heard, [members[number].weight for number in numbers])

    weights = [sum(members[number].weight for number in numbers) for numbers in runs.values()]
    return combine(kind, (to_scale(kind, mean_of(numbers)) for numbers in runs.values()), weights)


def blend(files: Sequence[FileScores], members: Sequence[Member], kind: Blend = "probability") -> Floats:
    """(w, c) over all the files. Each class is blended from the members that know it, and else gets its mean."""
    if not any(member.unknown for member in members):
        return blend_teams(files, members, kind)
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for column in range(classes := next(iter(files[0].scores.values())).shape[1]):
        groups[tuple(n for n, member in enumerate(members) if column not in member.unknown)].append(column)
    scores_wc = np.zeros((sum(file.windows for file in files), classes), np.float32)
    for knowers, columns in groups.items():
        parts = [replace(f, scores={n: f.scores[n][:, columns] for n in knowers if n in f.scores}) for f in files]
        if heard := [part for part in parts if part.scores]:
            heard_w = np.repeat([bool(part.scores) for part in parts], [file.windows for file in files])
            scores_wc[np.ix_(heard_w, np.array(columns))] = known_wc = blend_teams(heard, members, kind)
            scores_wc[np.ix_(~heard_w, np.array(columns))] = known_wc.mean(axis=0)
    return scores_wc


def blend_teams(files: Sequence[FileScores], members: Sequence[Member], kind: Blend) -> Floats:
    """(w, c) over all the files, each from the members that heard it.

    AUC ranks across files, and a mean of more members spreads less. So where files differ in their members, each blend
    moves to the scale of the member that heard the most files, as the files that both heard show it.
    """
    teams = [tuple(sorted(file.scores)) for file in files]
    if len(set(teams)) == 1:
        return team_scores(files, teams[0], members, kind)
    anchor = max(range(len(members)), key=lambda number: sum(number in team for team in teams))

    def as_heard_by(team: Collection[int]) -> dict[int, Floats]:
        heard = {index: file for index, file in enumerate(files) if {*team} <= file.scores.keys()}
        scores_wc = team_scores(list(heard.values()), team, members, kind)
        return dict(zip(heard, by_file(scores_wc, [file.windows for file in heard.values()]), strict=True))

    targets, blocks = as_heard_by([anchor]), dict[int, Floats]()
    for team in set(teams):
        sources, own = as_heard_by(team), [index for index, each in enumerate(teams) if each == team]
        scores_wc = np.concatenate([sources[index] for index in own])
        if team != (anchor,) and (shared := sources.keys() & targets.keys()):
            both = (np.concatenate([each[index] for index in shared]) for each in (sources, targets))
            scores_wc = match_quantiles(scores_wc, *both)
        blocks |= zip(own, by_file(scores_wc, [files[index].windows for index in own]), strict=True)
    return np.concatenate([blocks[index] for index in range(len(files))])


def by_file(scores_wc: Floats, windows: Sequence[int]) -> list[Floats]:
    return np.split(scores_wc, np.cumsum(windows)[:-1])


def match_quantiles(scores_wc: Floats, source_wc: Floats, target_wc: Floats) -> Floats:
    """Apply the rising map that takes each class's probabilities in `source_wc` to those in `target_wc`."""
    knots = (np.pad(np.sort(each.T), ((0, 0), (1, 1)), constant_values=(0, 1)) for each in (source_wc, target_wc))
    return np.array([np.interp(*column) for column in zip(scores_wc.T, *knots, strict=True)], np.float32).T
