"""From the members' probabilities to one score for each window. Axes: w windows, c classes."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from kit.runtime.audio import Floats
from kit.runtime.ensemble import FileScores, Member


def weighted_mean(files: Sequence[FileScores], numbers: Collection[int], members: Sequence[Member]) -> Floats:
    """(w, c) over all the files, of the members with these numbers."""
    weights = [members[number].weight for number in numbers]
    means = (np.average([file.scores[number] for number in numbers], 0, weights).astype(np.float32) for file in files)
    return np.concatenate(list(means))


def blend(files: Sequence[FileScores], members: Sequence[Member]) -> Floats:
    """(w, c) over all the files: the weighted mean of the members that heard each.

    AUC ranks across files, and a mean of more members spreads less. So where files differ in their members, each mean
    moves to the scale of the member that heard the most files, as the files that both heard show it.
    """
    teams = [tuple(sorted(file.scores)) for file in files]
    if len(set(teams)) == 1:
        return weighted_mean(files, teams[0], members)
    anchor = max(range(len(members)), key=lambda number: sum(number in team for team in teams))
    blocks: dict[int, Floats] = {}
    for team in set(teams):
        own = {index: file for index, file in enumerate(files) if teams[index] == team}
        scores_wc = weighted_mean(list(own.values()), team, members)
        if team != (anchor,) and (shared := [file for file in files if {anchor, *team} <= file.scores.keys()]):
            scores_wc = match_quantiles(scores_wc, *(weighted_mean(shared, each, members) for each in (team, [anchor])))
        blocks |= zip(own, by_file(scores_wc, own.values()), strict=True)
    return np.concatenate([blocks[index] for index in range(len(files))])


def smooth(scores_wc: Floats, alpha: float) -> Floats:
    """One file's windows, each with `alpha` of either neighbour. At an end, a window stands in for the missing one."""
    padded_wc = np.pad(scores_wc, ((1, 1), (0, 0)), "edge")
    return (1 - 2 * alpha) * scores_wc + alpha * (padded_wc[:-2] + padded_wc[2:])


def by_file(scores_wc: Floats, files: Iterable[FileScores]) -> list[Floats]:
    return np.split(scores_wc, np.cumsum([file.windows for file in files])[:-1])


def match_quantiles(scores_wc: Floats, source_wc: Floats, target_wc: Floats) -> Floats:
    """Apply the rising map that takes each class's probabilities in `source_wc` to those in `target_wc`."""
    knots = (np.pad(np.sort(each.T), ((0, 0), (1, 1)), constant_values=(0, 1)) for each in (source_wc, target_wc))
    return np.array([np.interp(*column) for column in zip(scores_wc.T, *knots, strict=True)], np.float32).T
