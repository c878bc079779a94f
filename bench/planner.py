"""Does the planner beat the top four by public score, and do its intervals hold?

    python -m bench.planner [--worlds 100] [--setting-spread 0.06]

Each world has 24 runs, all with a public score from 100 files. The private part has 1,000. The plan gets the time that
the top four take; twice that; or, against the plain mean of all, no limit.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pandas as pd

from bench.worlds import World
from kit.plan.design import Design, Seat
from kit.plan.trial import Trial

SEATS = 4
PUBLIC_FILES = 100
PRIVATE_FILES = 1000
LABELLED_FILES = (0, 66)


def play(
    world: World, labelled_files: tuple[int, ...] = LABELLED_FILES, private_files: int = PRIVATE_FILES
) -> list[dict[str, float]]:
    """For each amount of labelled audio, the plan's gains on the private part."""
    public = world.public_scores(world.part(1, PUBLIC_FILES, lucky=True), 3)
    private = Trial(world.part(2, private_files), world.candidates, {})

    def in_private(design: Design) -> float:
        return float(private.aucs([design], private.whole)[0][0])

    top = sorted(range(world.runs), key=lambda number: -public[number].score)[:SEATS]
    top_four, plain_mean = (in_private(Design(tuple(map(Seat, each)))) for each in (top, range(world.runs)))
    rows = []
    for files in labelled_files:
        labelled = world.part(3, files, lucky=True) if files else None
        search = world.search(labelled, public, world.cost_m[top].sum() + 1e-9, priced=True)
        sample, estimate = search.trial.whole if search.trial else None, search.estimate()
        budgets = (factor * search.budget_s for factor in (1, 2, np.inf))
        score, doubled, unlimited = (in_private(replace(search, budget_s=s).choose(sample).design) for s in budgets)
        rows.append(
            {
                "labelled files": files,
                "top four": top_four,
                "over top four": score - top_four,
                "over top four, in twice the time": doubled - top_four,
                "over plain mean": unlimited - plain_mean,
                "covered": estimate.low <= score <= estimate.high if estimate else np.nan,
                "width": estimate.high - estimate.low if estimate else np.nan,
                "estimate's error": estimate.value - score if estimate else np.nan,
                "seeds' public deviation": np.reshape([s.score for s in public], (-1, world.seeds))
                .var(1, ddof=1)
                .mean()
                ** 0.5,
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--worlds", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first world's seed")
    parser.add_argument("--seed-spread", type=float, default=World.seed_spread)
    parser.add_argument("--setting-spread", type=float, default=World.setting_spread)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    spreads = {"seed_spread": args.seed_spread, "setting_spread": args.setting_spread}
    worlds = [World(seed, **spreads) for seed in range(args.first, args.first + args.worlds)]
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        table = pd.DataFrame(row for rows in pool.map(play, worlds) for row in rows)
    print(table.groupby("labelled files").agg(["mean", "sem"]).T.round(4).to_string())


if __name__ == "__main__":
    main()
