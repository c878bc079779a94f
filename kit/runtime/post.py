"""What follows the blend, class by class and never across files. Axes: w windows, c classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import correlate1d
from scipy.special import expit

from kit.runtime.audio import Floats
from kit.runtime.blend import Blend, by_file, finite_logit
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
    taxa: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the classes of each
    site_counts: Sequence[SiteCount] = ()

    def apply(self, scores_wc: Floats, stems: Sequence[str], windows: Sequence[int], classes: Sequence[str]) -> Floats:
        """To the blend of files with these names and numbers of windows."""
        if self.prior:
            priors_wc = np.repeat(prior_logits(self.site_counts, classes, stems), windows, axis=0)
            scores_wc = expit(finite_logit(scores_wc) + self.prior * priors_wc)
        if not (self.halve_below or self.boost or self.file_mean or self.smoothing or self.taxon_smoothing):
            return scores_wc
        taxa = [(np.isin(classes, self.taxa[taxon]), kernel) for taxon, kernel in self.taxon_smoothing.items()]
        files = []
        for file_wc in map(self._boosted, by_file(scores_wc, windows)):
            files.append(smooth(file_wc, self.smoothing))
            for own_c, kernel in taxa:
                files[-1][:, own_c] = smooth(file_wc[:, own_c], kernel)
        return np.concatenate(files).clip(max=1)

    def _boosted(self, file_wc: Floats) -> Floats:
        if self.halve_below:
            file_wc = np.where(file_wc.max(axis=0) <= self.halve_below, file_wc / 2, file_wc)
        if self.boost:
            file_wc = file_wc * np.sort(file_wc, axis=0)[-self.boost_top :].mean(axis=0) ** self.boost
        if self.file_mean:
            file_wc = (1 - self.file_mean) * file_wc + self.file_mean * file_wc.mean(axis=0)
        return file_wc


def smooth(file_wc: Floats, kernel: float | Sequence[float]) -> Floats:
    """By relative weights, earliest first, or by either neighbour's share. An end stands in for what lies beyond it."""
    weights = np.array(kernel if isinstance(kernel, Sequence) else [kernel, 1 - 2 * kernel, kernel])
    return correlate1d(file_wc, weights / weights.sum(), axis=0, mode="nearest")
