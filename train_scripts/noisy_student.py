"""Rounds of pseudo-labelling, until validation stops rising. Repeat the command to resume.

Round 0 trains each recipe on the recordings. Each later round trains them again, with the labels of the round before.
OUT/plan.toml is the plan of the best round.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Rounds:
    recipes: Sequence[str]
    data: Path
    out: Path
    competition: str | None = None
    rounds: int = 3
    seeds: int = 1
    settings: Sequence[str] = ()
    student_settings: Sequence[str] = ()
    warm: bool = False
    gpus: int = 1
    jobs: int = 1  # runs that train at once, each on its share of the cores
    precision: str = "auto"

    def birdclef(self, *arguments: object, launcher: Sequence[str] = ()) -> dict[str, Any]:
        common = ["--data", self.data, "--json", *["--competition", self.competition] * bool(self.competition)]
        command = [sys.executable, *launcher, "-m", "kit.cli", *map(str, [*arguments, *common])]
        threads = {"OMP_NUM_THREADS": str(max(1, (os.process_cpu_count() or 1) // self.jobs))} if self.jobs > 1 else {}
        done = subprocess.run(command, stdout=subprocess.PIPE, env=threads | dict(os.environ), check=False)
        if done.returncode:
            sys.exit(done.returncode)
        return json.loads(done.stdout.splitlines()[-1])

    def train(self, number: int) -> Path:
        """A round's runs, and the plan of their plain mean. No two runs share a seed."""
        folder, before = self.out / f"round-{number}", self.out / f"round-{number - 1}"
        launcher = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", str(self.gpus)]
        if number and not (before / "labels").is_dir():
            self.birdclef("pseudo-label", before / "plan.toml", "--out", before / "labels")
        recipes = [*self.recipes] * self.seeds

        def train_one(place: int, recipe: str) -> None:
            settings, name = [*self.settings], f"{place}-{Path(recipe).stem}"
            if number:
                settings += [f"pseudo.labels={before / 'labels'}", *self.student_settings]
                settings += [f"train.init={before / name}"] * self.warm
            if not (folder / name / "run.json").is_file():
                options = [f"--set={each}" for each in (*settings, f"train.seed={number * len(recipes) + place}")]
                self.birdclef("train", recipe, "--out", folder / name, *options, launcher=launcher * (self.gpus > 1))

        with ThreadPoolExecutor(self.jobs) as pool:
            list(pool.map(train_one, range(len(recipes)), recipes))
        self.birdclef("plan", folder, "--all", "--precision", "f32", "--out", folder / "plan.toml")
        return folder / "plan.toml"

    def run(self) -> Path:
        self.require_same_work()
        best = self.train(0)
        self.birdclef("compare", best, best)  # which stops here if there is nothing to validate on
        for number in range(1, self.rounds + 1):
            after, before = self.birdclef("compare", plan := self.train(number), best)["scores"]
            print(f"Round {number}: validation AUC {after:.4f}, after {before:.4f}", flush=True)
            if after <= before:
                break
            best = plan
        return self.write_plan(best)

    def write_plan(self, of_round: Path) -> Path:
        """From a round's runs, within the competition's limit."""
        self.birdclef("plan", of_round.parent, "--precision", self.precision, "--out", path := self.out / "plan.toml")
        print(f"Wrote {path}, from {of_round.parent.name}")
        return path

    def require_same_work(self) -> None:
        """Finished runs are reused, so they must come from the same arguments."""
        work = json.dumps([self.recipes, self.seeds, self.settings, self.student_settings, self.warm])
        if (
            (kept := self.out / "arguments.json").is_file()
            and kept.read_text() != work
            and any(self.out.glob("*/*/run.json"))
        ):
            print(f"Error: {self.out}: holds rounds with other arguments. Choose another --out.", file=sys.stderr)
            sys.exit(2)
        self.out.mkdir(parents=True, exist_ok=True)
        kept.write_text(work)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, argument_default=argparse.SUPPRESS)
    parser.add_argument("--data", type=Path, required=True, help="The competition folder.")
    parser.add_argument("--out", type=Path, required=True, help="The folder for the rounds.")
    parser.add_argument("--competition", metavar="NAME|FILE")
    parser.add_argument("--set", dest="settings", action="append", metavar="KEY=VALUE", help="For every round.")
    parser.add_argument("--precision", choices=["auto", "f32"], help="Of the last plan.")
    return parser


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("recipes", nargs="+", metavar="RECIPE")
    parser.add_argument("--rounds", type=int, help="The most that follow round 0. Default: 3.")
    parser.add_argument("--seeds", type=int, help="Runs of each recipe in a round. Default: 1.")
    parser.add_argument("--student-set", dest="student_settings", action="append", metavar="KEY=VALUE")
    parser.add_argument("--warm", action="store_true", help="Start each student from its run of the round before.")
    parser.add_argument("--gpus", type=int, help="Train each run on this many.")
    parser.add_argument("--jobs", type=int, help="Train this many runs at once, as suits a CPU.")
    Rounds(**vars(parser.parse_args())).run()
