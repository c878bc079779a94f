"""A run's curves: the loss of each epoch, and validation at a few of them."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kit.data.pictures import new_figure, save_figure
from kit.data.recording import Recording
from kit.data.soundscapes import LabelledSoundscapes
from kit.runtime.files import replacing
from kit.runtime.rows import score_alone
from kit.train.model import TileModel
from kit.train.recipe import Recipe
from kit.train.validation import held_out_metrics, score_recordings, soundscape_auc

CURVES_FILE = "curves.csv"
PICTURE_FILE = "curves.svg"
VALIDATIONS = 6
VALIDATED_RECORDINGS = 100
TITLES = {
    "loss": "Training loss",
    "soundscape_auc": "AUC on labelled soundscapes",
    "out_of_fold_auc": "AUC on held-out recordings",
    "out_of_fold_accuracy": "Accuracy on held-out recordings",
}


@dataclass(frozen=True)
class Curves:
    """Those of one fold. Validation here only informs; it selects nothing."""

    folder: Path
    fold: int
    recipe: Recipe
    classes: list[str]
    labelled: LabelledSoundscapes | None
    held_out: list[Recording]

    def add(self, model: TileModel, epoch: int, loss: float) -> None:
        epochs = self.recipe.train.epochs
        is_due = (epochs - epoch) % -(-epochs // VALIDATIONS) == 0
        row = pd.DataFrame(
            [{"fold": self.fold, "epoch": epoch, "loss": loss, **(self._validate(model) if is_due else {})}]
        )
        path = self.folder / CURVES_FILE
        table = pd.concat([pd.read_csv(path), row]) if path.is_file() and (self.fold, epoch) != (0, 1) else row
        with replacing(path) as draft:
            table.drop_duplicates(["fold", "epoch"], keep="last").to_csv(draft, index=False)

    def _validate(self, model: TileModel) -> dict[str, float | None]:
        member = model.as_member()
        some = self.held_out[:: 1 + len(self.held_out) // VALIDATED_RECORDINGS]
        metrics = held_out_metrics(score_recordings(member, some, self.classes), some)
        if labelled := self.labelled:
            metrics["soundscape_auc"] = soundscape_auc(score_alone(member, labelled.paths, self.classes), labelled)
        return metrics


def draw_curves(folder: Path) -> None:
    """A run that an earlier release had nearly finished has none."""
    if not (folder / CURVES_FILE).is_file():
        return
    table = pd.read_csv(folder / CURVES_FILE).dropna(axis="columns", how="all")
    shown = [name for name in TITLES if name in table]
    figure = new_figure(4 * len(shown), 3)
    for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        for fold, points in table.dropna(subset=name).groupby("fold"):
            axes.plot(points["epoch"], points[name], marker=".", label=f"Fold {fold}")
        axes.set(title=TITLES[name], xlabel="Epoch")
    if table["fold"].nunique() > 1:
        figure.axes[0].legend()
    save_figure(figure, folder / PICTURE_FILE)
