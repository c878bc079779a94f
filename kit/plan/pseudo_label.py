"""A plan as a teacher: its scores for the unlabelled soundscapes, and for the recordings if they are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from kit.data.catalogue import read_catalogue
from kit.data.folder import DataFolder
from kit.data.soft_labels import require_labels_or_nothing, write_labels
from kit.data.window_cache import cached_windows
from kit.export.models import export_run, model_keys
from kit.plan.plan import Plan, PlanMember, open_members, read_plan
from kit.plan.post import resolve_post
from kit.runtime.audio import Floats
from kit.runtime.blend import finite_logit
from kit.runtime.ensemble import FileScores, Member
from kit.runtime.errors import InputError
from kit.runtime.loading import open_network
from kit.runtime.rows import score_table
from kit.train.run import Run, open_runs, trained_soundscapes


@dataclass(frozen=True)
class Labelling:
    labels: Path
    soundscapes: int
    recordings: int
    windows: int  # of the soundscapes
    confident_windows: int
    classes: int


def pseudo_label(teacher: Path, data: DataFolder, out: Path, with_recordings: bool = False) -> Labelling:
    """`teacher` is a plan, a run or a folder of runs. It need not know every class."""
    require_labels_or_nothing(out)
    plan = (
        Plan(members=[PlanMember(run=r.folder) for r in open_runs([teacher])])
        if teacher.is_dir()
        else read_plan(teacher)
    )
    runs = open_members(plan, data.classes, teacher, every_class=False)
    classes = [name for name in data.classes if any(name in run.record.classes for run in runs)]
    # Ranks are no chances, and a prior would pass the validation's labels on.
    changes: dict[str, object] = {"blend": "probability" if plan.blend == "rank" else plan.blend, "prior": 0}
    changes["threshold"] = 0 if data.competition.names_birds else None
    post = resolve_post(plan.model_copy(update=changes), data, teacher)
    soundscapes = data.unlabelled_soundscapes
    recordings = [recording.path for recording in read_catalogue(data).recordings] if with_recordings else []
    if not soundscapes + recordings:
        folders = " or ".join(data.competition.layout.soundscapes)
        raise InputError(f"{data.root}: has no unlabelled soundscapes. Put some in {folders}, or add --recordings.")

    members = cache(
        lambda: [m for pair in zip(plan.members, runs, strict=True) for m in _members(*pair, data, classes)]
    )
    processing = post.processing()

    def logits(file: FileScores) -> Floats:
        scores_wc = score_table([file], members(), classes, processing).to_numpy()
        if not 0 <= scores_wc.min() <= scores_wc.max() <= 1:
            raise InputError(f"{teacher}: {plan.function} gives scores outside 0 to 1, which are no labels. Remove it.")
        return finite_logit(scores_wc)

    seats = [
        (model_keys(run, data, "f32"), entry.weight, entry.folds, entry.shifted)
        for entry, run in zip(plan.members, runs, strict=True)
    ]
    stored = cached_windows(
        (seats, post.post_values(), classes), soundscapes + recordings, members, logits, "Labelling"
    )
    if not stored:
        raise InputError(f"{data.root}: none of its files could be labelled. Run `birdclef check` on it.")
    labels = {data.name_of(path): np.load(kept) for path, kept in stored.items()}
    write_labels(out, labels, classes, [run.folder.resolve().name for run in runs], trained_soundscapes(runs))
    tops = [labels[data.name_of(path)].max(axis=1) for path in soundscapes if path in stored]
    confident = sum(int((top_w > 0).sum()) for top_w in tops)
    return Labelling(out, len(tops), len(labels) - len(tops), sum(map(len, tops)), confident, len(classes))


def gpu() -> str | None:
    import torch

    return "cuda" if torch.cuda.is_available() else None


def _members(entry: PlanMember, run: Run, data: DataFolder, classes: Sequence[str]) -> list[Member]:
    """In float32: through torch if there is a GPU, and else through OpenVINO."""
    if (device := gpu()) and not run.record.outside:
        from kit.train.model import load_model

        models = [load_model(path, run.recipe, len(run.record.classes)).to(device) for path in run.weights_paths()]
        folds = [m.as_member().scoring(classes, run.record.classes) for m in models]
    else:
        folds = [open_network(folder, classes).as_member() for folder in export_run(run, data, "f32")[: entry.folds]]
    return [
        replace(folds[fold], weight=share, shifted=shifted, run=run.id) for fold, shifted, share in entry.passes(run)
    ]
