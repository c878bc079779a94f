"""Made-up competitions, in which the runs' scores are drawn and not computed. Axes: f files, w windows, c classes.

A run's logit is its skill wherever a class is present, plus noise. Skill comes from the class, the run's setting and
its seed, and varies from one singer to the next. In a small part, each run also has luck with its sites. Noise is
shared by all runs, by a setting's, and by none. Settings differ in cost, and the dearer are better on average.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from kit.data.metrics import macro_auc
from kit.plan.belief import PublicScore
from kit.plan.cost import ModelCost, Pricing
from kit.plan.design import Candidate
from kit.plan.evidence import Evidence
from kit.plan.search import Search
from kit.plan.trial import Trial
from kit.runtime.audio import Floats
from kit.ship.local_board import truncate

WINDOWS = 12
SINGERS = 2  # in a file
NOISE_SHARES = {
    "file": 0.2,
    "window": 0.45,
    "setting": 0.1,
    "run": 0.25,
}  # real seeds correlate by 0.75, and settings 0.65


@dataclass(frozen=True)
class World:
    seed: int
    settings: int = 8
    seeds: int = 3
    classes: int = 60
    setting_spread: float = 0.015  # in separation, about 0.003 AUC; doubling the cost gains as much
    seed_spread: float = 0.015
    singer_spread: float = 0.3
    site_spread: float = 0.06

    @property
    def runs(self) -> int:
        return self.settings * self.seeds

    @cached_property
    def cost_m(self) -> NDArray[np.float64]:
        return 2 ** np.random.default_rng([self.seed, 8]).uniform(-1, 1, self.settings).repeat(self.seeds)

    @cached_property
    def skill_mc(self) -> NDArray[np.float64]:
        rng = np.random.default_rng([self.seed, 0])
        run_m = rng.normal(0, self.setting_spread, self.settings).repeat(self.seeds)
        run_m += rng.normal(0, self.seed_spread, self.runs) + self.setting_spread * np.log2(self.cost_m)
        return run_m[:, None] + rng.normal(1.1, 0.4, self.classes) + rng.normal(0, 0.1, (self.runs, self.classes))

    @cached_property
    def candidates(self) -> list[Candidate]:
        known_c = np.ones(self.classes, bool)
        return [Candidate(f"run{m}", f"run{m}", f"setting{m // self.seeds}", 1, known_c) for m in range(self.runs)]

    def part(self, number: int, files: int, lucky: bool = False) -> Evidence:
        """Labelled soundscapes, with every run's scores."""

        def normal(*key: int, per_file: bool = False) -> Floats:
            shape = (files if per_file else files * WINDOWS, self.classes)
            values = np.random.default_rng([self.seed, number, *key]).standard_normal(shape, np.float32)
            return values.repeat(WINDOWS, axis=0) if per_file else values

        rng, commonness_c = np.random.default_rng([self.seed, number, 9]), 1 / np.arange(5, 5 + self.classes)
        present_fc = rng.random((files, self.classes)) < SINGERS * commonness_c / commonness_c.sum()
        truth_wc = present_fc.repeat(WINDOWS, axis=0) & (rng.random((files * WINDOWS, self.classes)) < 0.4)
        size = {name: share**0.5 for name, share in NOISE_SHARES.items()}
        shared_wc = size["file"] * normal(1, per_file=True) + size["window"] * normal(2)
        shared_wc += truth_wc * 0.7 * normal(3, per_file=True)
        scores, skill_mc = {}, self.skill_mc + lucky * rng.normal(0, self.site_spread, (self.runs, 1))
        for m in range(self.runs):
            skill_wc = skill_mc[m].astype(np.float32) + self.singer_spread * normal(4, m, per_file=True)
            noise_wc = size["setting"] * normal(5, m // self.seeds) + size["run"] * normal(6, m)
            scores[m] = expit(shared_wc + truth_wc * skill_wc + noise_wc - 3)
        classes, stems = [f"class{c}" for c in range(self.classes)], [f"file{f}" for f in range(files)]
        return Evidence(
            "soundscapes", classes, stems, [WINDOWS] * files, truth_wc, np.ones(len(truth_wc), bool), scores
        )

    def public_scores(self, part: Evidence, decimals: int) -> list[PublicScore]:
        truth, step = pd.DataFrame(part.truth_wc), 10.0**-decimals
        shown = (truncate(macro_auc(truth, pd.DataFrame(scores_wc)), decimals) for scores_wc in part.scores.values())
        pairs = zip(self.candidates, shown, strict=True)
        return [PublicScore(run.run_id, run.setting, float(str(text)) + step / 2, step) for run, text in pairs]

    def search(
        self, labelled: Evidence | None, public: list[PublicScore], seats: float, priced: bool = False
    ) -> Search:
        """Nothing is smoothed. Each run takes one seat, or if `priced`, as many as it costs."""
        costs = [ModelCost(load_s=s if priced else 1, decoding_s=0, spectrogram_s=0, network_s=0) for s in self.cost_m]
        pricing = Pricing(costs, [0] * self.runs, windows=1)
        trial = Trial(labelled, self.candidates, {}) if labelled else None
        return Search(self.candidates, pricing, seats, trial, public, smoothing=0)
