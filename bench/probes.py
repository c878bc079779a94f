"""How far off are a probed group's AUC and its interval? The 2024 paper's five groups, on a simulated board.

python -m bench.probes [--boards 1000]
"""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kit.probe.results import solve_groups
from kit.probe.solving import USUAL_ABSENT, Reading
from kit.probe.weighing import choose_signs
from kit.ship.local_board import truncate

SIZES = (34, 47, 27, 33, 41)


def simulate(
    boards: int, submissions: int, decimals: int, absent: float, sizes: Sequence[int] = SIZES
) -> dict[str, float]:
    """Groups have AUCs from 0.5 to 0.95, and their classes differ by 0.08. Errors are roots of mean squares."""
    rng, step, group_c = np.random.default_rng(0), 10.0**-decimals, np.repeat(range(len(sizes)), sizes)
    designs = {"signed": choose_signs(sizes, submissions, "signed"), "masks": choose_signs(sizes, None, "masks")}
    rows = []
    for _ in range(boards):
        auc_c = (rng.uniform(0.5, 0.95, len(sizes))[group_c] + rng.normal(0, 0.08, len(group_c))).clip(0, 1)
        scored_c = rng.random(len(group_c)) >= absent
        true_g = np.bincount(group_c, auc_c * scored_c) / np.bincount(group_c, scored_c)
        contribution_g = np.bincount(group_c, (auc_c - 0.5) * scored_c) / scored_c.sum()
        shown = {
            name: [float(str(truncate(0.5 + float(row @ contribution_g), decimals))) for row in signs]
            for name, signs in designs.items()
        }
        readings = [Reading(row, score, step) for row, score in zip(designs["signed"], shown["signed"], strict=True)]
        groups = solve_groups(readings, dict(zip("abcdefgh", sizes, strict=False)), USUAL_ABSENT if absent else 0)
        assert groups is not None
        for group, size, mask, true, contribution in zip(
            groups, sizes, shown["masks"], true_g, contribution_g, strict=True
        ):
            paper = 0.5 + (mask - 0.5) * sum(sizes) / size
            rows.append(
                {
                    "paper": (paper - true) ** 2,
                    "paper, midpoints": (paper + step / 2 * sum(sizes) / size - true) ** 2,
                    "signed": (group.auc.value - true) ** 2,
                    "within bounds": group.contribution.low <= contribution <= group.contribution.high,
                    "covered": group.auc.low <= true <= group.auc.high,
                    "width": group.auc.high - group.auc.low,
                }
            )
    means = pd.DataFrame(rows).mean()
    return {str(name): mean**0.5 if place < 3 else mean for place, (name, mean) in enumerate(means.items())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--boards", type=int, default=1000)
    boards = parser.parse_args().boards
    cases = [(5, 2, 0.0), (8, 2, 0.0), (5, 3, 0.0), (5, 2, 0.2), (5, 2, 0.4), (5, 3, 0.2), (5, 3, 0.4), (5, 6, 0.4)]
    index = pd.MultiIndex.from_tuples(cases, names=["submissions", "decimals", "absent"])
    print(pd.DataFrame([simulate(boards, *case) for case in cases], index).round(4).to_string())


if __name__ == "__main__":
    main()
