"""Do tiles cost score? Trains `standard` on tiles, on tiles with context, and on a 10 s image for each window.

    python -m bench.tiles WORK [--data DATA]

Without --data, it generates continuous soundscapes. Each design takes the same steps, with the same length of audio
in each. Finished runs in WORK are kept.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import torch

from bench.continuous import generate_continuous
from kit.data.competition import load_competition
from kit.data.folder import DataFolder
from kit.data.metrics import SOLUTION_FILE, macro_auc, read_solution
from kit.runtime.rows import score_alone
from kit.train.model import load_model
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe
from kit.train.run import RUN_FILE, open_run

STEP_AUDIO_S = 240
EPOCH_STEPS = 40
DESIGNS = {  # the seconds in a sample, and the settings
    "tiles": (5, ["model.context=0"]),
    "context": (15, []),
    "images": (10, ["model.context=0", "mel.margin_s=2.5"]),
}


def train_and_score(design: str, seed: int, data: DataFolder, work: Path, changes: list[str]) -> dict[str, object]:
    sample_s, settings = DESIGNS[design]
    folder, batch = work / f"{design}-{seed}", STEP_AUDIO_S // sample_s
    sizes = [f"train.batch_size={batch}", f"train.samples_per_epoch={batch * EPOCH_STEPS}", f"train.seed={seed}"]
    if not (folder / RUN_FILE).exists():
        train_run(load_recipe("standard", [*changes, *settings, *sizes]), data, folder)
    record = (run := open_run(folder)).record
    model = load_model(folder / next(iter(record.weights)), run.recipe, len(record.classes))
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    table = score_alone(model.as_member(), data.test_soundscapes(), record.classes)
    test_auc = macro_auc(read_solution(data.root / SOLUTION_FILE), table)
    return {"design": design, "seed": seed, "validation": record.metrics.soundscape_auc, "test": test_auc}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--jobs", type=int, default=1, help="runs to train at once")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    root, competition = args.data or args.work / "data", load_competition()
    if not (args.data or root.exists()):
        generate_continuous(root, competition)
    data, cases = DataFolder(root, competition), [(name, seed) for name in args.designs for seed in range(args.seeds)]
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        jobs = [pool.submit(train_and_score, *case, data, args.work, args.set) for case in cases]
    table = pd.DataFrame(job.result() for job in jobs).set_index(["design", "seed"])
    print(table.unstack().round(4).to_string(), table.groupby("design").agg(["mean", "std"]).round(4), sep="\n\n")


if __name__ == "__main__":
    main()
