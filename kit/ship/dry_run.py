"""The rehearsal: the built notebook against the clock."""

import logging
from dataclasses import dataclass
from pathlib import Path

from kit.data.documents import Artefact, read_json, write_json
from kit.data.folder import DataFolder
from kit.data.resources import STATE_FOLDER
from kit.plan.cost import TooSlow, fits, measure, project
from kit.plan.speed import Slowdown, Speed, kaggle_slowdown
from kit.runtime.errors import InputError, KitError
from kit.ship.build import Build
from kit.ship.execute import execute_notebook

log = logging.getLogger(__name__)

OTHER_FILES = 16
FIX = "Plan fewer or smaller members."


class Rehearsal(Artefact):
    """A notebook's times on this machine. They are kept, and projected anew as Kaggle's speed becomes known."""

    start_up_s: float
    window_s: float
    speed: Speed


@dataclass(frozen=True)
class Projection:
    seconds: float
    slowdown: Slowdown
    failure: str | None


@dataclass(frozen=True)
class DryRun:
    files: int
    seconds: float
    peak_memory_mb: float
    unreadable: list[str]
    degraded: bool
    dropped: list[str]
    slowdown: float
    basis: str  # of the slowdown, in words
    projected_seconds: float
    limit_seconds: float
    failure: str | None


def dry_run(
    build: Build, data: DataFolder, budget_s: float | None = None, out: Path | None = None, state: Path = STATE_FOLDER
) -> DryRun:
    """Run on the folder's test soundscapes, or else on a few other files, with `budget_s` as this run's limit."""
    competition = build.record.competition
    if unknown := sorted(set(data.classes) - set(build.record.classes)):
        raise InputError(f"{data.sample_path}: {build.folder} does not score {unknown[0]}. Build for this data.")
    audio = data.test_soundscapes() or data.other_audio(OTHER_FILES)
    log.info("Running the notebook on %d files", len(audio))
    before = measure().speed
    run = execute_notebook(build, data, audio, budget_s or competition.limit_s, out)
    if run.fault:
        raise KitError(run.fault)
    window_s = run.full_window_seconds or run.scoring_seconds / max(1, run.windows)
    speed = before.mean_with(measure().speed)
    rehearsal = Rehearsal(start_up_s=run.seconds - run.scoring_seconds, window_s=window_s, speed=speed)
    projection, degraded = _project(rehearsal, build, state), bool(run.dropped or run.out_of_time)
    if not (degraded or (budget_s and run.unreadable)):  # under a small budget, a slow file can pass for a hung one
        write_json(_record_path(build, state), rehearsal)

    failure, fix = projection.failure, "Raise --budget, or plan fewer or smaller members." if budget_s else FIX
    if degraded:
        failure = f"{build.folder}: Time ran out, and the guard had to drop work. {fix}"
    elif budget_s and run.seconds > budget_s:
        failure = f"{build.folder}: The notebook took {run.seconds:.1f} s, over the budget of {budget_s:g} s. {fix}"
    return DryRun(
        files=run.files,
        seconds=run.seconds,
        peak_memory_mb=run.peak_memory_mb,
        unreadable=run.unreadable,
        degraded=degraded,
        dropped=run.dropped,
        slowdown=projection.slowdown.factor,
        basis=str(projection.slowdown),
        projected_seconds=projection.seconds,
        limit_seconds=competition.limit_s,
        failure=failure,
    )


def project_rehearsed(build: Build, data: DataFolder, state: Path) -> Projection:
    """From a whole dry run, which is made now unless an earlier one fits."""
    if _record_path(build, state).is_file() and not (earlier := project_recorded(build, state)).failure:
        return earlier
    if (result := dry_run(build, data, state=state)).degraded:
        raise TooSlow(f"{result.failure} Nothing was submitted.")
    return project_recorded(build, state)


def project_recorded(build: Build, state: Path) -> Projection:
    """From the last whole dry run, and what is now known of Kaggle's CPU."""
    return _project(read_json(Rehearsal, _record_path(build, state)), build, state)


def _record_path(build: Build, state: Path) -> Path:
    """A probe does the same work as its plain notebook."""
    return state / "dry-runs" / f"{(build.record.probe_of or build.notebook_sha256)[:16]}.json"


def _project(rehearsal: Rehearsal, build: Build, state: Path) -> Projection:
    competition, slowdown = build.record.competition, kaggle_slowdown(rehearsal.speed, state)
    seconds = project(slowdown, rehearsal.start_up_s, rehearsal.window_s, competition)
    failure = (
        f"{build.folder}: The hidden set would take about {seconds / 60:.1f} min, which does not fit the limit of "
        f"{competition.limit_minutes:g} min with a margin. Kaggle's CPU is {slowdown}. {FIX}"
    )
    return Projection(seconds, slowdown, None if fits(seconds, competition.limit_s) else failure)
