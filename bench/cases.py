"""The ensembles that are timed, built as a user would build them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from kit.data.folder import DataFolder
from kit.plan.plan import Plan, PlanMember, write_plan
from kit.plan.planner import Wishes, make_plan
from kit.runtime.errors import InputError
from kit.ship.build import Build
from kit.ship.builder import make_build
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe
from kit.train.run import Run

B0, REGNET, SERESNEXT = "efficientnet_b0", "regnety_008", "seresnext26t_32x4d"
RECIPES = {B0: "standard", REGNET: "standard", SERESNEXT: "paper-2024"}
CASES = {  # the baseline's recipe, and how many members have each backbone
    "3 efficientnet_b0": ("winner-2024", {B0: 3}),
    "3 efficientnet_b0, 3 regnety_008": ("winner-2024", {B0: 3, REGNET: 3}),
    "seresnext26t with attention": ("paper-2024", {SERESNEXT: 1}),
}
BARELY = ["model.pretrained=false", "train.mixed_precision=no", "train.epochs=1", "train.samples_per_epoch=64"]


@dataclass(frozen=True)
class Case:
    name: str
    baseline: str
    backbones: list[str]
    runs: list[Run]
    default: Build
    float32: Build

    @property
    def remarks(self) -> str:
        """What a reader of the ratios must know."""
        models, trainings = zip(*((run.recipe.model, run.recipe.train) for run in self.runs), strict=True)
        swaps = {f"{model.silu} for SiLU in {B0}" for model in models if B0 in model.backbone and model.silu != "keep"}
        stand_ins = sum(training.epochs == 1 for training in trainings)
        return "; ".join([f"{stand_ins} of {len(self.runs)} barely trained", *sorted(swaps)])


def require_comparable(run: Run) -> None:
    recipe, name = run.recipe, run.recipe.model.backbone.partition(".")[0]
    if name in RECIPES:
        least = load_recipe(RECIPES[name]).mel
        is_as_large = recipe.mel.n_mels >= least.n_mels and recipe.mel.hop <= least.hop
        if is_as_large and not recipe.model.drop_stages and recipe.train.folds == 1:
            return
    raise InputError(
        f"{run.folder}: not comparable with the baseline. Give runs of one fold, with a whole {' or '.join(RECIPES)} "
        "on a spectrogram as large as its recipe's."
    )


def runs_of(backbone: str, given: Sequence[Run], data: DataFolder, work: Path) -> list[Run]:
    """The given runs with this backbone; or else a stand-in, which has the right size and next to no training."""
    if runs := [run for run in given if run.recipe.model.backbone.partition(".")[0] == backbone]:
        return runs
    changes = [f"model.backbone={backbone}", "train.batch_size=2", *BARELY]
    return [train_run(load_recipe(RECIPES[backbone], changes), data, work / backbone)]


def make_cases(given: Sequence[Run], data: DataFolder, work: Path) -> Iterator[Case]:
    """Where a backbone has too few runs, they are repeated. Each repeat is compiled and run as a model of its own."""
    for run in given:
        require_comparable(run)
    runs = {backbone: runs_of(backbone, given, data, work) for backbone in RECIPES}
    wishes = Wishes(float("inf"), keep_all=True)
    plan = make_plan([run.folder for each in runs.values() for run in each], data, wishes).plan
    planned = {member.run: member for member in plan.members}
    for number, (name, (baseline, counts)) in enumerate(CASES.items()):
        chosen = [run for backbone, count in counts.items() for run in islice(cycle(runs[backbone]), count)]
        members = [planned[run.folder] for run in chosen]
        yield Case(
            name=name,
            baseline=baseline,
            backbones=[backbone for backbone, count in counts.items() for _ in range(count)],
            runs=chosen,
            default=_build(members, data, work / f"default-{number}"),
            float32=_build([PlanMember(run=run.folder) for run in chosen], data, work / f"float32-{number}"),
        )


def _build(members: list[PlanMember], data: DataFolder, out: Path) -> Build:
    write_plan(Plan(members=members), out.with_suffix(".toml"))
    return make_build(out.with_suffix(".toml"), data, out, wheels=False)
