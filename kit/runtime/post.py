"""What follows the blend, class by class and never across files. Axes: f files, w windows, c classes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy.special import expit

from kit.runtime.audio import Floats
from kit.runtime.blend import Blend, by_file, finite_logit
from kit.runtime.own_post import OwnFunction
from kit.runtime.priors import SiteCount, prior_logits


@dataclass(frozen=True)
class PostProcessing:
    """The steps run in the order of the fields. `docs/planning.md` has their formulas."""

    blend: Blend = "probability"
    prior: float = 0.0
    halve_below: float = 0.0
    boost: float = 0.0
    boost_top: int = 1
    file_mean: float = 0.0
    smoothing: float | Sequence[float] = 0.0
    taxon_smoothing: Mapping[str, float | Sequence[float]] = field(default_factory=dict)
    function: str | None = None
    threshold: float | None = None  # these two are for a submission that names its birds
    nocall_below: float = 0.0
    taxa: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the classes of each
    site_counts: Sequence[SiteCount] = ()
    function_source: str = ""  # of its module

    @cached_property
    def own_function(self) -> OwnFunction | None:
        return OwnFunction(self.function, self.function_source) if self.function else None

    def apply(self, scores_wc: Floats, stems: Sequence[str], windows: Sequence[int], classes: Sequence[str]) -> Floats:
        """To the blend of files with these names and numbers of windows."""
        scores_wc = self._built_in(scores_wc, stems, windows, classes)
        if own := self.own_function:
            files = zip(by_file(scores_wc, windows), stems, strict=True)
            return np.concatenate([own(file_wc, classes, stem) for file_wc, stem in files])
        return scores_wc

    def _built_in(
        self, scores_wc: Floats, stems: Sequence[str], windows: Sequence[int], classes: Sequence[str]
    ) -> Floats:
        if self.prior:
            priors_wc = np.repeat(prior_logits(self.site_counts, classes, stems), windows, axis=0)
            scores_wc = expit(finite_logit(scores_wc) + self.prior * priors_wc)
        if not (self.halve_below or self.boost or self.file_mean or self.smoothing or self.taxon_smoothing):
            return scores_wc
        taxa = [(np.isin(classes, self.taxa[taxon]), kernel) for taxon, kernel in self.taxon_smoothing.items()]
        alike = [(length, len(list(same))) for length, same in groupby(windows)]  # neighbours of one length go together
        blocks = []
        for block_wc, (length, files) in zip(
            by_file(scores_wc, [math.prod(each) for each in alike]), alike, strict=True
        ):
            boosted_fwc = self._boosted(block_wc.reshape(files, length, -1))
            smoothed_fwc = smooth(boosted_fwc, self.smoothing)
            for own_c, kernel in taxa:
                smoothed_fwc[..., own_c] = smooth(boosted_fwc[..., own_c], kernel)
            blocks.append(smoothed_fwc.reshape(block_wc.shape))
        return np.concatenate(blocks).clip(max=1)

    def _boosted(self, files_fwc: Floats) -> Floats:
        if self.halve_below:
            files_fwc = np.where(files_fwc.max(axis=1, keepdims=True) <= self.halve_below, files_fwc / 2, files_fwc)
        if self.boost:
            top_f1c = np.sort(files_fwc, axis=1)[:, -self.boost_top :].mean(axis=1, keepdims=True)
            files_fwc = files_fwc * top_f1c**self.boost
        if self.file_mean:
            files_fwc = (1 - self.file_mean) * files_fwc + self.file_mean * files_fwc.mean(axis=1, keepdims=True)
        return files_fwc


def smooth(file_wc: Floats, kernel: float | Sequence[float]) -> Floats:
    """One file or a stack, by relative weights, earliest first, or by either neighbour's share.

    An end stands in for what lies beyond it.
    """
    weights = kernel if isinstance(kernel, Sequence) else [kernel, 1 - 2 * kernel, kernel]
    windows_w, total_wc = np.arange(file_wc.shape[-2]), np.zeros_like(file_wc)
    for offset, weight in enumerate(weights, -(len(weights) // 2)):
        if weight:
            total_wc += weight / sum(weights) * file_wc.take(windows_w + offset, axis=-2, mode="clip")
    return total_wc
