"""What the ledger's public scores are worth. Axes: n submissions.

A submission's luck on the public part is its runs' luck, by their shares. So blends of much the same runs differ
little by chance, and trying many of them buys little.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from kit.plan.belief import PublicScore, posterior, public_noise
from kit.plan.resampling import CONFIDENCE, Interval, Reals
from kit.runtime.agreement import evenly_spaced
from kit.ship.build import BuiltMember
from kit.ship.ledger import Entry, Ledger, on_latest_board

OWN_LUCK = 0.1  # of a run's variance: what weights and post-processing add
SETTING_AUC = 0.02  # the usual spread
OWN_AUC = 0.005
MOST_RANKED = 600  # more than a competition's days allow; the work grows with its cube
ALWAYS_RANKED = 100  # of those, the best
BLENDING_GAIN = 0.01  # expected of very many runs over one, give or take as much


@dataclass(frozen=True)
class Standing:
    entry: Entry
    discounted: float  # the public score that it would get without luck
    error: float  # of that, as a standard deviation


def scored_entries(ledger: Ledger, leaderboard: str, competition: str) -> list[Entry]:
    """Each notebook's latest, but no probe."""
    entries = [e for e in ledger.entries() if (e.competition, e.state, e.probe_of) == (competition, "scored", None)]
    return list({entry.notebook_sha256: entry for entry in on_latest_board(entries, leaderboard)}.values())


def lone_run(entry: Entry) -> str | None:
    """The id of the run that was submitted alone, in one pass."""
    ids = {None if member.shifted else member.run_id for member in entry.members}
    return ids.pop() if len(ids) == 1 and not entry.probe_of else None


def lone_scores(entries: Sequence[Entry]) -> list[PublicScore]:
    """Of the runs that were submitted alone, with the post-processing that most of them had."""
    groups: dict[str, dict[str, PublicScore]] = defaultdict(dict)
    for entry in entries:
        if run_id := lone_run(entry):
            low, step = entry.verdict.score_range()
            groups[entry.describe_post()][run_id] = PublicScore(
                run_id, str(entry.members[0].setting), low + step / 2, step
            )
    return list(max(groups.values(), key=len, default={}).values())


def public_difference(first: Entry, second: Entry, entries: Sequence[Entry]) -> Interval:
    """The first's score less the second's, give or take their luck and the digits that the board cut off."""
    (low, step), (other_low, other_step) = (entry.verdict.score_range() for entry in (first, second))
    luck_nn, gap = _luck([first, second], entries), low + step / 2 - other_low - other_step / 2
    margin = ndtri((1 + CONFIDENCE) / 2) * math.sqrt(luck_nn.trace() - 2 * luck_nn[0, 1]) + (step + other_step) / 2
    return Interval(gap, gap - float(margin), gap + float(margin))


def rank_for_finals(entries: Sequence[Entry], public_share: float) -> list[Standing]:
    """The best after discounting; then the one that most raises the better of the two in private; then the rest."""
    if len(entries) > MOST_RANKED:
        by_score = sorted(entries, key=lambda entry: -entry.verdict.score_range()[0])
        entries = by_score[:ALWAYS_RANKED] + evenly_spaced(by_score[ALWAYS_RANKED:], MOST_RANKED - ALWAYS_RANKED)
    low_n, step_n = np.transpose([entry.verdict.score_range() for entry in entries])
    runs_nn, luck_nn = _overlap(entries, _run_of), _luck(entries, entries)
    mixed_n = 1 - runs_nn.diagonal()
    prior_n = BLENDING_GAIN * mixed_n + np.mean(low_n + step_n / 2 - BLENDING_GAIN * mixed_n)

    def twice(part_nn: Reals) -> Reals:
        """For the scores that were seen, and for those without luck."""
        return np.tile(part_nn, (2, 2))

    fixed = twice(1 + BLENDING_GAIN**2 * np.outer(mixed_n, mixed_n))
    fixed[: len(entries), : len(entries)] += luck_nn + np.diag(step_n**2 / 12)
    effects = [
        twice(SETTING_AUC**2 * _overlap(entries, lambda member: member.setting or _run_of(member))),
        twice(OWN_AUC**2 * (runs_nn + np.eye(len(entries))) / 2),
    ]
    shift_n, doubt_nn = posterior(low_n + step_n / 2 - prior_n, fixed, effects)
    mean_n, private_nn = prior_n + shift_n, doubt_nn + luck_nn * public_share / (1 - public_share)

    best = int(mean_n.argmax())
    spread_n = np.sqrt((private_nn.diagonal() + private_nn[best, best] - 2 * private_nn[best]).clip(min=1e-18))
    z_n = (mean_n - mean_n[best]) / spread_n
    rescue_n = spread_n * (z_n * ndtr(z_n) + np.exp(-(z_n**2) / 2) / math.sqrt(2 * math.pi))
    by_mean = np.argsort(-mean_n, kind="stable").tolist()
    second = max(by_mean[1:], key=lambda index: rescue_n[index], default=best)
    errors_n = np.sqrt(doubt_nn.diagonal().clip(min=0))
    return [Standing(entries[i], float(mean_n[i]), float(errors_n[i])) for i in dict.fromkeys([best, second, *by_mean])]


def _luck(wanted: Sequence[Entry], entries: Sequence[Entry]) -> Reals:
    return public_noise(lone_scores(entries)) ** 2 * (_overlap(wanted, _run_of) + OWN_LUCK * np.eye(len(wanted)))


def _run_of(member: BuiltMember) -> str:
    return member.run_id or member.original or member.model


def _overlap(entries: Sequence[Entry], key: Callable[[BuiltMember], str]) -> Reals:
    """(n, n): the products of two submissions' shares, summed over what `key` tells apart."""
    rows = []
    for entry in entries:
        rows.append(weights := defaultdict[str, float](float))
        for member in entry.members:
            weights[key(member)] += member.weight
    shares = (table := pd.DataFrame(rows).fillna(0).to_numpy()) / table.sum(axis=1, keepdims=True)
    return shares @ shares.T
