"""What noisy scores say of runs' true quality. Axes: n things that are scored or asked about.

Quality is a separation d, with AUC = Φ(d / √2): on that scale, averaging members has a closed form.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import solve_triangular
from scipy.special import ndtr, ndtri, softmax

from kit.plan.resampling import Reals

SPREADS = 2.0 ** np.arange(-3, 5)  # that an effect may have, as multiples of its usual one
SETTING_SEPARATION = 0.1  # the usual spread; about 0.02 AUC
SEED_SEPARATION = 0.05
USUAL_PUBLIC_NOISE = 0.01  # in AUC, of one run's public score against another's
PUBLIC_LUCK = 0.75  # the share of the seeds' public variance that is taken not to recur in private
BROKEN_DEVIATIONS = 3
ACCORD_SLOPE, ACCORD_DOUBT = 0.7, 0.3  # 1 if runs differ only in their noise, and 0 if agreeing says nothing
DRAWS = 400


@dataclass(frozen=True)
class PublicScore:
    """Of one run that was submitted alone."""

    run_id: str
    setting: str
    score: float  # the middle of the range that the shown digits allow
    step: float


@dataclass(frozen=True)
class LocalScores:
    separations: Mapping[str, float]  # by run id
    noise: float  # from the choice of files
    bias: float  # how far a setting's standing on this kind of audio may be from that on the test's


def separation(auc: ArrayLike) -> Reals:
    return math.sqrt(2) * ndtri(np.clip(auc, 0.001, 0.999))


def auc_of(separations: Reals) -> Reals:
    return ndtr(separations / math.sqrt(2))


def alike(names: Sequence[str]) -> Reals:
    """(n, n): 1 where two names are equal."""
    codes = np.unique(names, return_inverse=True)[1]
    return (codes[:, None] == codes).astype(float)


def posterior(seen: Reals, fixed_nn: Reals, effects: Sequence[Reals]) -> tuple[Reals, Reals]:
    """The mean and covariance of the things that follow the `seen` ones, in a Gaussian model around 0.

    Its covariance is `fixed_nn`, plus each effect's times an unknown spread squared. The spreads are averaged over,
    under half-Cauchy priors. So scores that differ by no more than their noise are shrunk almost all the way.
    """
    count, evidences, means, covariances = len(seen), [], [], []
    for spreads in product(SPREADS, repeat=len(effects)):
        total_nn = fixed_nn + sum(spread**2 * effect for spread, effect in zip(spreads, effects, strict=True))
        root = np.linalg.cholesky(total_nn[:count, :count])
        whitened = solve_triangular(root, np.column_stack([seen, total_nn[:count, count:]]), lower=True)
        surprise, links = whitened[:, 0], whitened[:, 1:]
        prior = sum(math.log(spread / (1 + spread**2)) for spread in spreads)
        evidences.append(prior - surprise @ surprise / 2 - np.log(root.diagonal()).sum())
        means.append(surprise @ links)
        covariances.append(total_nn[count:, count:] - links.T @ links)
    chances = softmax(evidences)
    offsets = means - (mean := chances @ means)
    return mean, np.tensordot(chances, covariances, 1) + (chances * offsets.T) @ offsets


def seem_broken(separations: Reals, noise: float) -> NDArray[np.bool_]:
    """Nearer to chance than to the good runs, and far beyond the noise."""
    good = max(np.quantile(separations, 0.75), separations.max() - 2 * noise)
    return (separations < good / 2) & (separations < good - BROKEN_DEVIATIONS * noise)


def public_noise(scores: Sequence[PublicScore]) -> float:
    """In AUC, from how far the seeds of a setting differ. The usual noise counts as two such differences."""
    table = pd.DataFrame([(each.setting, each.score) for each in scores], columns=["setting", "score"])
    table = table[~seem_broken(separation(table["score"]), SEED_SEPARATION)] if scores else table
    squares = ((table["score"] - table.groupby("setting")["score"].transform("mean")) ** 2).sum()
    freedom = len(table) - table["setting"].nunique()
    return math.sqrt((PUBLIC_LUCK * squares + 2 * USUAL_PUBLIC_NOISE**2) / (freedom + 2))


def believe(
    runs: Sequence[tuple[str, str]],
    local: LocalScores | None,
    public: Sequence[PublicScore],
    accord: Mapping[str, float],
) -> Reals | None:
    """Draws of the runs' separations, after their mean; None if nothing is known of any. A run is an id and a setting.

    A run's quality is its setting's plus its seed's, so every score speaks for the setting's other runs too.
    `accord` is how much more a run agrees with the others than is usual, as a share. A run that agrees little is more
    often noisy than original, and without allowing for that, the weakest would look the most diverse.
    """
    settings = {setting for _, setting in runs}
    judged = [run for run in runs if local and run[0] in local.separations]
    submitted = [score for score in public if score.setting in settings]
    if not (judged or submitted):
        return None
    ids, names = zip(*judged, *((score.run_id, score.setting) for score in submitted), *runs, strict=True)
    same_setting, same_run, sources, values = alike(names), alike(ids), [], []
    noise_nn, broken = np.zeros_like(same_setting), list[str]()
    if local and judged:
        own = slice(len(judged))
        noise_nn[own, own] = local.noise**2 * np.eye(len(judged)) + local.bias**2 * same_setting[own, own]
        values.append(np.array([local.separations[run_id] for run_id, _ in judged]))
        sources += ["local"] * len(judged)
        broken += np.array(ids[own])[seem_broken(values[0], local.noise)].tolist()
    if submitted:
        own, aucs = slice(len(judged), len(judged) + len(submitted)), [score.score for score in submitted]
        slope = float(np.diff(separation(min(0.99, np.mean(aucs)) + np.array([0, 1e-4])))[0]) / 1e-4
        noise = public_noise(public)
        noise_nn[own, own] = np.diag([slope**2 * max(noise**2, score.step**2 / 12) for score in submitted])
        values.append(separation(aucs))
        sources += ["public"] * len(submitted)
        broken += np.array(ids[own])[seem_broken(values[-1], slope * noise)].tolist()
    noise_nn += same_run * np.isin(ids, broken)  # so that it neither is drawn towards the others, nor draws them
    levels_nn = alike([*sources, *[sources[0]] * len(runs)])  # each source has a level of its own
    effects = [SETTING_SEPARATION**2 * same_setting, SEED_SEPARATION**2 * same_run]
    lean_n, seen = values[0].mean() * np.array([accord.get(each, 0) for each in ids]), len(ids) - len(runs)
    surprises = np.concatenate([each - each.mean() for each in values]) - ACCORD_SLOPE * lean_n[:seen]
    mean, covariance = posterior(surprises, levels_nn + noise_nn + np.outer(lean_n, lean_n) * ACCORD_DOUBT**2, effects)
    mean += ACCORD_SLOPE * lean_n[seen:]
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, DRAWS, check_valid="ignore", method="eigh")
    return values[0].mean() + np.vstack([mean, draws])
