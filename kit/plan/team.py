"""Which runs to take, by a model of their blend. Axes: m runs, t teams, b draws, k groups of classes.

A weighted mean of members with separations d, whose errors correlate as R, separates by w·d / √(w·R·w). So a team's
worth follows from its members' own scores and their likeness, and no search has a chance to fit the labels' noise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from kit.plan.belief import auc_of
from kit.plan.resampling import Reals

Price = Callable[[Reals], Reals]  # the seconds that each row of counts (t, m) takes

SURE = 0.9
UNCOVERED = -1e4  # the worth of a class that no member knows, which no gain elsewhere makes up for
RIDGE = 0.1


@dataclass(frozen=True)
class TeamModel:
    quality_bm: Reals  # the expected separations, then draws of them
    likeness_mm: Reals
    known_km: NDArray[np.bool_]
    share_k: Reals

    @property
    def is_informed(self) -> bool:
        return len(self.quality_bm) > 1

    def worth(self, weights_tm: Reals, draws: bool = False) -> Reals:
        """Each team's macro AUC (t, b); without `draws`, b is 1."""
        quality_bm, total_tb = self.quality_bm[: None if draws else 1], np.zeros(())
        for known_m, share in zip(self.known_km, self.share_k, strict=True):
            own_tm = weights_tm * known_m
            spread_t1 = np.sqrt((own_tm @ self.likeness_mm * own_tm).sum(axis=1, keepdims=True).clip(min=1e-12))
            covered_t1 = own_tm.any(axis=1, keepdims=True)
            total_tb = total_tb + share * np.where(covered_t1, auc_of(own_tm @ quality_bm.T / spread_t1), UNCOVERED)
        return total_tb

    def harmful(self, team: Sequence[int]) -> int | None:
        """The member that does most harm, among those that surely do some.

        That is one which is worse than the rest and lowers the blend. It is also one that is not half as good as
        the best: the model sees little harm in its noise, but a mean of probabilities lets that drown faint calls.
        """
        if len(team) < 2:
            return None
        whole_m = self.counts(team)
        worth_tb = self.worth(np.vstack([whole_m, whole_m - np.eye(len(whole_m))[team]]), draws=True)
        harm_tb, own_bt = worth_tb[1:] - worth_tb[0], self.quality_bm[:, team]
        rest_bt = (own_bt.sum(axis=1, keepdims=True) - own_bt) / (len(team) - 1)
        is_needed_t = (self.known_km[:, team] & (self.known_km @ whole_m == 1)[:, None]).any(axis=0)
        harms_bt = (own_bt < rest_bt) & ((harm_tb.T > 0) | (own_bt < own_bt.max(axis=1, keepdims=True) / 2))
        is_sure_t = (harms_bt.mean(axis=0) >= SURE) & ~is_needed_t
        return team[int(np.where(is_sure_t, harm_tb[:, 0], -np.inf).argmax())] if is_sure_t.any() else None

    def grow(self, first: int, pool: Sequence[int], price: Price, budget_s: float, thrifty: bool) -> list[int]:
        """Add the run that gains most, or most for its time, until no more fit."""
        team = [first]
        while rest := [number for number in pool if number not in team]:
            now_m = self.counts(team)
            teams_tm = np.vstack([now_m, now_m + np.eye(len(now_m))[rest]])
            worth_t, seconds_t = self.worth(teams_tm)[:, 0], price(teams_tm)
            if not (fits_t := seconds_t[1:] <= budget_s).any():
                break
            gain_t, extra_t = (worth_t[1:] - worth_t[0]).round(9), (seconds_t[1:] - seconds_t[0]).clip(min=1e-9)
            merit_t = np.where(thrifty & (gain_t > 0), gain_t / extra_t, gain_t)
            team.append(rest[np.where(fits_t, merit_t, -np.inf).argmax()])
        return team

    def best_within(self, pool: Sequence[int], price: Price, budget_s: float) -> list[int]:
        teams = [self.grow(first, pool, price, budget_s, thrifty) for first in pool for thrifty in (False, True)]
        return teams[self.worth(np.array([self.counts(team) for team in teams]))[:, 0].round(9).argmax()]

    def in_order_of_value(self, team: Sequence[int], price: Price) -> list[int]:
        first = team[int(self.worth(np.eye(len(self.likeness_mm))[team])[:, 0].round(9).argmax())]
        return self.grow(first, team, price, np.inf, thrifty=True)

    def best_weights(self, team: Sequence[int]) -> Reals:
        """With a mean of 1."""
        root = np.linalg.cholesky(self.likeness_mm[np.ix_(team, team)] + RIDGE * np.eye(len(team)))
        weights = nnls(root.T, np.linalg.solve(root, self.quality_bm[0, team]))[0]
        return weights / weights.mean() if weights.any() else np.ones(len(team))

    def counts(self, team: Sequence[int]) -> Reals:
        return np.bincount(team, minlength=len(self.likeness_mm)).astype(float)
