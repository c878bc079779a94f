"""What the evidence says of each run alone: how good it is, and how like the others. Axes: m runs, c classes."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy.special import ndtri, stdtrit

from kit.plan.belief import LocalScores, alike, separation
from kit.plan.design import Candidate
from kit.plan.resampling import Reals, Sample, mean_of_known, variance
from kit.plan.team import SURE
from kit.plan.trial import Trial
from kit.runtime.blend import finite_logit

BIAS = {"soundscapes": 0.02, "out-of-fold": 0.1, "mixed": 0.1}  # recordings are aimed at one bird, and near it
LEAST_VARIANCE = 0.2  # of one positive window; a resample of few files can show less by chance
COMPARED_WINDOWS = 1000
USUAL_LIKENESS = 0.7
SEEDS_LIKENESS = 0.8
FACTOR_ROUNDS = 20
LEAST_LIKENESS = 0.3  # below it, there is no consensus to agree with


def local_scores(trial: Trial, sample: Sample) -> LocalScores | None:
    """A run that knows only some classes is set against the others on those."""
    alone = {number: aucs_bc for number, aucs_bc in trial.alone(sample).items() if np.isfinite(aucs_bc[0]).any()}
    if not alone:
        return None
    usual_bc = mean_of_known(aucs_mbc := np.array(list(alone.values())), axis=0)
    quality_mb = separation(mean_of_known(aucs_mbc - usual_bc) + mean_of_known(usual_bc))

    # What the choice of files does to all runs alike is no noise between them. Each is set against the next better,
    # and the noisiest pair is left out, since that is where a useless run meets the rest.
    gaps_mb = np.diff(quality_mb[quality_mb[:, 0].argsort()], axis=0)
    variances = sorted(each / 2 for each in map(variance, gaps_mb) if each < math.inf)
    positives = sample.positives_c[sample.positives_c > 0]
    least = LEAST_VARIANCE * float((1 / positives).sum()) / len(positives) ** 2
    noise = math.sqrt(max(least, fmean(variances[:-1] or variances or [0])))
    noise *= stdtrit(max(1, len(sample.bundles) - 1), SURE) / ndtri(SURE)
    ids = (trial.candidates[number].run_id for number in alone)
    return LocalScores(dict(zip(ids, quality_mb[:, 0].tolist(), strict=True)), noise, BIAS[trial.evidence.kind])


def assumed_likeness(candidates: Sequence[Candidate]) -> Reals:
    likeness_mm = USUAL_LIKENESS + (SEEDS_LIKENESS - USUAL_LIKENESS) * alike([each.setting for each in candidates])
    np.fill_diagonal(likeness_mm, 1)
    return likeness_mm


def measured_likeness(trial: Trial, sample: Sample) -> Reals:
    """The correlation of the runs' logits where a class is absent. A run that was not heard is like the usual one."""
    evidence, numbers = trial.evidence, list(trial.evidence.scores)
    rows = (own := np.flatnonzero(sample.own_w))[:: -(-len(own) // COMPARED_WINDOWS)]
    absent_wc, errors = ~evidence.truth_wc[rows], []
    for number in numbers:
        logits_wc = finite_logit(evidence.scores[number][rows]) * absent_wc
        errors_wc = (logits_wc - logits_wc.sum(axis=0) / absent_wc.sum(axis=0).clip(min=1)) * absent_wc
        errors_wc *= trial.candidates[number].known_c / np.linalg.norm(errors_wc, axis=0).clip(min=1e-3)
        errors.append(errors_wc.astype(np.float32).ravel())
    known_mc, errors_mx = np.array([trial.candidates[number].known_c for number in numbers], float), np.array(errors)
    measured_mm = (errors_mx @ errors_mx.T / (known_mc @ known_mc.T).clip(min=1)).clip(0, 1)

    likeness_mm = assumed_likeness(trial.candidates)
    likeness_mm[np.ix_(numbers, numbers)] = measured_mm
    np.fill_diagonal(likeness_mm, 1)
    values, vectors = np.linalg.eigh(likeness_mm)  # measured and assumed parts need not agree
    return vectors * values.clip(min=0) @ vectors.T


def accord(trial: Trial, likeness_mm: Reals, team: Sequence[int]) -> dict[str, float]:
    """By run id, its loading on what the runs that know every class have in common, as a share above the usual one."""
    peers = [n for n in team if n in trial.evidence.scores and trial.candidates[n].known_c.all()]
    between_mm, loading_m = likeness_mm[np.ix_(peers, peers)] * (1 - np.eye(len(peers))), np.ones(len(peers))
    if len(peers) < 3 or between_mm.max() < LEAST_LIKENESS:
        return {}
    for _ in range(FACTOR_ROUNDS):
        loading_m = (loading_m + (between_mm @ loading_m / (loading_m @ loading_m - loading_m**2)).clip(max=1)) / 2
    ids = (trial.candidates[number].run_id for number in peers)
    return dict(zip(ids, (loading_m / loading_m.mean() - 1).tolist(), strict=True))
