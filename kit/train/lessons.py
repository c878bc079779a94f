"""What a recipe learns from besides its recordings: soundscapes, teachers, and weights to start from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from kit.data.documents import fingerprint
from kit.data.folder import DataFolder
from kit.data.recording import Recording
from kit.data.soft_labels import Halves, read_labels
from kit.data.soundscapes import LabelledSoundscapes, training_stems
from kit.runtime.errors import InputError
from kit.train.recipe import Recipe
from kit.train.run import Run
from kit.train.start import Start, open_start
from kit.train.teachers import Teachers, open_embedder, teacher_embeddings, teacher_logits
from kit.train.windows import Windows, labelled_windows, pseudo_windows

log = logging.getLogger(__name__)


@dataclass
class Lessons:
    validation: LabelledSoundscapes | None
    trained_stems: set[str] = field(default_factory=set)  # of labelled soundscapes, here, by a teacher or before
    windows: list[Windows] = field(default_factory=list)
    logits: dict[Path, Halves] = field(default_factory=dict)
    embedder: Run | None = None
    start: Start | None = None
    ids: dict[str, str] = field(default_factory=dict)  # of all that is used, by its setting

    @property
    def soundscapes(self) -> list[Recording]:
        return [file for windows in self.windows for file in windows.files]

    def teachers(self, recordings: Sequence[Recording]) -> Teachers:
        files = [*recordings, *self.soundscapes]
        return Teachers(self.logits, teacher_embeddings(self.embedder, files) if self.embedder else {})


def gather_lessons(recipe: Recipe, data: DataFolder, recordings: Sequence[Recording]) -> Lessons:
    lessons, labels_at = Lessons(labelled := data.labelled_soundscapes), cache(lambda path: read_labels(path, data))
    if recipe.labelled.chance and labelled:
        trained, truth = _training_part(labelled, recipe, data, recordings), labelled.truth
        lessons.trained_stems |= {path.stem for path in trained.paths}
        lessons.windows.append(labelled_windows(trained, recipe, data))
        lessons.ids["labelled"] = fingerprint(truth.loc[trained.truth.index].to_csv(lineterminator="\n"))
    elif recipe.labelled.chance:
        log.info("%s has no labelled soundscapes, so none are trained on", data.root)
    if recipe.pseudo.labels:
        lessons.windows.append(windows := pseudo_windows(labels := labels_at(recipe.pseudo.labels), recipe, data))
        lessons.ids["pseudo"] = fingerprint(labels.id, [file.filename for file in windows.files])
        lessons.trained_stems.update(labels.trained_soundscapes)
    if path := recipe.distill.labels:
        lessons.logits = teacher_logits(labels := labels_at(path), [*recordings, *lessons.soundscapes], data)
        lessons.ids["distill"] = labels.id
        lessons.trained_stems.update(labels.trained_soundscapes)
        if not any(recording.path in lessons.logits for recording in recordings):
            raise InputError(
                f"{path}: scores none of the recordings. Repeat `birdclef pseudo-label` with --recordings."
            )
    if recipe.distill.embeddings:
        lessons.embedder = open_embedder(recipe.distill.embeddings)
        lessons.ids["embeddings"] = lessons.embedder.id
        lessons.trained_stems.update(lessons.embedder.record.trained_soundscapes)
    if recipe.train.init:
        lessons.start = open_start(recipe.train.init)
        lessons.ids["init"] = lessons.start.id
        lessons.trained_stems |= set(lessons.start.run.record.trained_soundscapes if lessons.start.run else ())
    lessons.validation = labelled and labelled.without(lessons.trained_stems)
    return lessons


def _training_part(
    labelled: LabelledSoundscapes, recipe: Recipe, data: DataFolder, recordings: Sequence[Recording]
) -> LabelledSoundscapes:
    clipless = set(data.classes) - {recording.primary for recording in recordings if not recording.is_extra}
    stems = training_stems(labelled, recipe.labelled.split == "site", recipe.labelled.held_out, clipless)
    log.info("Training on %d of the %d labelled soundscapes", len(stems), len(labelled.paths))
    if recipe.labelled.held_out and len(stems) == len(labelled.paths):
        log.warning(
            "None can be held out: each is the only %s, or has a class that has no clips", recipe.labelled.split
        )
    return labelled.only(stems)
