"""What a recipe trains on: the recordings after cleaning, their folds, and the noise."""

import logging
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kit.data.backgrounds import background_sources, extract_backgrounds, read_noises
from kit.data.catalogue import Catalogue, read_catalogue
from kit.data.cleaning import cleaned_recordings, weighted_by_rating
from kit.data.documents import fingerprint
from kit.data.duplicates import find_duplicates
from kit.data.folder import DataFolder
from kit.data.folds import NEVER_HELD_OUT, assign_folds
from kit.data.geography import describe_survey, near_region, survey
from kit.data.nocall import read_clips
from kit.data.own_code import load_callable, source_path
from kit.data.recording import Recording
from kit.runtime.audio import RATE_HZ, Floats
from kit.runtime.errors import InputError
from kit.runtime.files import file_sha256
from kit.train.lessons import Lessons, gather_lessons
from kit.train.recipe import Recipe

log = logging.getLogger(__name__)

PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Material:
    recipe: Recipe
    data: DataFolder
    recordings: list[Recording]
    folds: list[int]  # that hold out each recording
    noises: list[Recording]
    soundscapes: list[Path]  # that give the backgrounds
    clips: list[Recording]  # that teach the call detector
    lessons: Lessons
    skipped: Set[str]  # the filenames of recordings that are damaged, or were when the run began

    def training_part(self, fold: int) -> list[Recording]:
        """The cut by distance comes last. So it empties no species in any fold, and does not change what validates."""
        rest = [recording for recording, held_by in zip(self.recordings, self.folds, strict=True) if held_by != fold]
        silent = [clip for clip in self.clips if not clip.primary] if self.recipe.nocall.clips else []
        return near_region(rest, self.data.competition.region, self.recipe.geography) + silent

    def held_out(self, fold: int) -> list[Recording]:
        return [each for each, judged in zip(self.recordings, self.judged_folds, strict=True) if judged == fold]

    @cached_property
    def judged_folds(self) -> list[int]:
        """A recording that a fold's first weights have heard validates nothing."""
        start, pairs = self.lessons.start, zip(self.recordings, self.folds, strict=True)
        heard = {fold: start.heard(fold, self.recordings) for fold in set(self.folds) - {NEVER_HELD_OUT} if start}
        return [NEVER_HELD_OUT if each.filename in heard.get(fold, ()) else fold for each, fold in pairs]

    @cached_property
    def backgrounds(self) -> list[Floats]:
        return extract_backgrounds(self.soundscapes, self.recipe.mel, self.recipe.noise.keep)

    @cached_property
    def inputs(self) -> str:
        """A fingerprint of all that decides the weights. What later releases added counts only where it is used."""

        def name(recording: Recording) -> str:
            return recording.path.name if recording.is_extra else recording.filename  # an extra folder may move

        rows = zip(self.recordings, self.folds, strict=True)
        first = [(name(r), r.primary, r.secondary, r.samples, r.weight, fold) for r, fold in rows]
        later = [
            [(name(r), r.cleaned) for r in self.recordings if r.cleaned],
            self.recipe.geography.max_km and [self.data.competition.region, [r.place for r in self.recordings]],
            [(noise.filename, noise.samples) for noise in self.noises],
            [path.name for path in self.soundscapes],
            [(clip.path.name, clip.primary, clip.samples) for clip in self.clips],
            self.lessons.ids,
            [file_sha256(source_path(name)) for name in self.recipe.own_code],
        ]
        return fingerprint(self.recipe.deciding_values(), self.data.classes, first, *filter(None, later))


def require_sources(recipe: Recipe, data: DataFolder) -> None:
    """A quick look at what the recipe needs besides the competition's recordings."""
    for path in recipe.paths:
        if not path.exists():
            raise InputError(
                f"{path}: no such file or folder. A recipe's paths start from the working directory, and several "
                """are given like --set 'data.extra=["a", "b"]'."""
            )
    for name in recipe.own_code:
        load_callable(name)
    if recipe.geography.max_km and not data.competition.region:
        raise InputError(
            f"geography.max_km: the file of {data.competition.slug} has no region. Add one, as in birdclef-2024.toml, "
            "or use --set geography.max_km=none."
        )


def gather_material(
    recipe: Recipe, data: DataFolder, by_header: bool = False, without: Set[str] = frozenset()
) -> Material:
    """With `by_header`, audio that is damaged behind a sound header stays in. `without` has filenames to skip."""
    require_sources(recipe, data)
    noises = read_noises(recipe.noise.folders, by_header)
    catalogue = read_catalogue(data, recipe.data.extra, by_header)
    catalogue.recordings = [recording for recording in catalogue.recordings if recording.filename not in without]
    for problem in catalogue.problems[:PROBLEMS_SHOWN]:
        log.warning("Skipping %s", problem)
    if len(catalogue.problems) > PROBLEMS_SHOWN:
        log.warning("Skipping %d recordings in all; `birdclef check` lists them", len(catalogue.problems))
    recordings, copy_of = select_recordings(recipe, data, catalogue)
    if not recordings:
        raise InputError(f"{data.root}: no usable recording with a weight above 0. Run `birdclef check` on it.")
    soundscapes = background_sources(data) if recipe.noise.background else []
    if recipe.noise.background and not soundscapes:
        catalogue.notes.append(f"{data.root} has no unlabelled soundscapes, so no backgrounds are mixed in")
    clips = read_clips(recipe.nocall.data, recipe.train.folds, by_header) if recipe.nocall.data else []
    if recipe.nocall.clips and not clips:
        catalogue.notes.append("Without --set nocall.data=DIR there is no call detector, and no clips without a bird")
    for note in catalogue.notes:
        log.info("%s", note)
    folds = assign_folds(recordings, recipe.train.folds, copy_of).tolist()
    lessons = gather_lessons(recipe, data, recordings)
    return Material(
        recipe, data, recordings, folds, noises, soundscapes, clips, lessons, {*catalogue.damaged, *without}
    )


def select_recordings(recipe: Recipe, data: DataFolder, catalogue: Catalogue) -> tuple[list[Recording], list[int]]:
    """The cleaned and weighted recordings, and for each a number that it shares with its duplicates.

    What was done to them goes into the catalogue's notes.
    """
    settings, everything = recipe.data, catalogue.recordings
    needs_copies = settings.extra or settings.drop_duplicates or recipe.train.folds > 1
    firsts = find_duplicates(everything).tolist() if needs_copies else range(len(everything))
    copy_of, seen, repeats = {}, set(), set()
    # Before cleaning, so that a recording which the user left out does not come back as a copy.
    for recording, first in zip(everything, firsts, strict=True):
        copy_of[recording.filename] = first
        if (first, recording.primary) in seen and (recording.is_extra or settings.drop_duplicates):
            repeats.add(recording.filename)
        seen.add((first, recording.primary))
    if repeats:
        catalogue.notes.append(f"{len(repeats)} recordings repeat another of their species, and are left out")
    recordings = [r for r in cleaned_recordings(catalogue, settings.weights) if r.filename not in repeats]
    if settings.weights:
        left_out, trimmed = len(everything) - len(repeats) - len(recordings), sum(bool(r.cleaned) for r in recordings)
        catalogue.notes.append(f"{settings.weights} leaves out {left_out} recordings, and has ranges in {trimmed}")
    if emptied := sorted({r.primary for r in everything} - {r.primary for r in recordings}):
        catalogue.notes.append(f"{settings.weights} leaves no recording of {', '.join(emptied)}")
    if recordings and (max_km := recipe.geography.max_km):
        table = survey(recordings, data.competition.region, max_km, recipe.geography)
        catalogue.notes += describe_survey(table, max_km, recipe.geography)
    if settings.by_rating:
        recordings = weighted_by_rating(recordings)
    if settings.first_s:
        recordings = [recording.shortened(round(settings.first_s * RATE_HZ)) for recording in recordings]
    return recordings, [copy_of[recording.filename] for recording in recordings]
