"""How long do the features and the trees take for five folds, on 52,800 windows of 397 classes?

python -m bench.trees [--rounds 70]
"""

import argparse
import time
from dataclasses import asdict
from pathlib import Path

import lightgbm
import numpy as np

from kit.runtime.candidates import Census, occasion_of
from kit.runtime.ensemble import FileScores
from kit.runtime.trees import Rescorer
from kit.train.rescoring import BOOSTERS, MOST_ROUNDS

FILES, WINDOWS, CLASSES, FOLDS = 440, 120, 397, 5
STEM = "7019_COR_20190904"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=MOST_ROUNDS)
    rng, classes = np.random.default_rng(0), [f"class{number}" for number in range(CLASSES)]
    files = list(rng.random((FILES, WINDOWS, CLASSES), np.float32) ** 400)
    counts = rng.integers(500, size=CLASSES).tolist()
    census = Census(counts, {"COR": (10.12, -84.51)}, {"COR": counts})
    features = np.concatenate([census.candidates(each, occasion_of(STEM), 5)[1] for each in files[:50]])
    labelled = lightgbm.Dataset(features, rng.random(len(features)) < features[:, 11])
    booster = lightgbm.train({"objective": "binary", "verbosity": -1}, labelled, parser.parse_args().rounds)
    card = {
        "classes": classes,
        "candidates": 5,
        "census": asdict(census),
        "boosters": [booster.model_to_string()] * BOOSTERS,
    }
    scored = [FileScores(Path(STEM), dict.fromkeys(range(FOLDS), scores_wc)) for scores_wc in files]
    for tables in ("paper", "like"):
        rescorer, started = Rescorer(card | {"each_model": tables == "like"}, classes), time.perf_counter()
        rescorer.apply(scored, range(FOLDS))
        print(f"{tables}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
