"""Trying designs on the evidence, with the runtime's own blend and post-processing."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kit.plan.design import Candidate, Design, Seat
from kit.plan.evidence import Evidence
from kit.plan.post import count_sites
from kit.plan.resampling import Reals, Sample
from kit.runtime.audio import Floats
from kit.runtime.blend import Blend, combine, to_scale
from kit.runtime.crew import usable_cores

PRIOR_PARTS = 5
KEPT_BLENDS = 4

Voices = tuple[tuple[int, float, bool, bool], ...]  # the seats that the evidence can judge, without their folds


class Trial:
    def __init__(self, evidence: Evidence, candidates: Sequence[Candidate], taxa: Mapping[str, Sequence[str]]) -> None:
        self.evidence, self.candidates, self.taxa = evidence, candidates, taxa
        self.whole = evidence.judge.sample()
        self._tallies: dict[object, Floats] = {}
        self._scaled = lru_cache(None)(self._scale)
        self._blended = lru_cache(KEPT_BLENDS)(self._blend)

    def aucs(self, designs: Sequence[Design], sample: Sample) -> list[Reals]:
        """Each design's macro AUC on the sample and its resamples."""
        return [sample.aucs(tally) for tally in self.tallies(designs, sample)]

    def tallies(self, designs: Sequence[Design], sample: Sample) -> list[Floats]:
        def tally(design: Design) -> Floats:
            key = self._voices(design), design.post.model_dump_json(), design.post.prior and sample.bundles
            if key not in self._tallies:
                self._tallies[key] = self.evidence.judge.tally(self.scores(design, sample))
            return self._tallies[key]

        with threadpool_limits(1), ThreadPoolExecutor(usable_cores()) as pool:
            return list(pool.map(tally, designs))

    def alone(self, sample: Sample) -> dict[int, Reals]:
        """Each judged run's AUCs (b, c), with NaN for the classes that it does not know."""
        numbers = list(self.evidence.scores)
        tallies = self.tallies([Design((Seat(number),)) for number in numbers], sample)
        return {
            number: np.where(self.candidates[number].known_c, sample.class_aucs(tally), np.nan)
            for number, tally in zip(numbers, tallies, strict=True)
        }

    def scores(self, design: Design, sample: Sample) -> Floats:
        """For every window. A prior comes from other files of the sample than the window's own."""
        evidence, post = self.evidence, design.post.processing(taxa=self.taxa)
        blended_wc = self._blended(self._voices(design), post.blend)
        if evidence.kind != "soundscapes":
            return blended_wc
        if not post.prior:
            return post.apply(blended_wc, evidence.stems, evidence.windows, evidence.classes)
        stems, windows, scores_wc = np.array(evidence.stems), np.array(evidence.windows), np.empty_like(blended_wc)
        part_f = np.random.default_rng(1).permutation(len(stems)) % PRIOR_PARTS
        rows_f = np.bincount(evidence.file_w, sample.own_w).astype(int)
        for part in np.unique(part_f):
            own_f, others_f = part_f == part, (part_f != part) & (rows_f > 0)
            counts = count_sites(stems[others_f].tolist(), rows_f[others_f], self._heard_fc[others_f])
            fitted, own_w = replace(post, site_counts=counts, prior=post.prior * bool(counts)), own_f[evidence.file_w]
            scores_wc[own_w] = fitted.apply(blended_wc[own_w], stems[own_f].tolist(), windows[own_f], evidence.classes)
        return scores_wc

    @cached_property
    def _heard_fc(self) -> pd.DataFrame:
        evidence = self.evidence
        return pd.DataFrame(evidence.truth_wc, columns=list(evidence.classes)).groupby(evidence.file_w).sum()

    def _voices(self, design: Design) -> Voices:
        seats = (seat for seat in design.seats if seat.number in self.evidence.scores)
        return tuple(sorted((seat.number, seat.weight, seat.shifted, seat.rescored) for seat in seats))

    def _scale(self, number: int, shifted: bool, rescored: bool, kind: Blend) -> Floats:
        after_trees = self.evidence.rescored if rescored else None
        scores_wc = after_trees(number) if after_trees else self.evidence.scores[number]
        if shifted and self.evidence.shifted:
            scores_wc = combine("probability", [scores_wc, self.evidence.shifted(number)], [1, 1])
        return to_scale(kind, scores_wc)

    def _blend(self, voices: Voices, kind: Blend) -> Floats:
        if not voices:
            return np.zeros(self.evidence.truth_wc.shape, np.float32)
        scaled = (self._scaled(number, *variant, kind) for number, _, *variant in voices)
        return combine(kind, scaled, [weight * self.candidates[number].known_c for number, weight, *_ in voices])
