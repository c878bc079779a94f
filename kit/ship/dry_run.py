"""The rehearsal: the built notebook against the clock."""

import logging
from dataclasses import dataclass
from pathlib import Path

from kit.data.folder import DataFolder
from kit.plan.cost import fits, measure
from kit.runtime.errors import InputError
from kit.ship.build import Build
from kit.ship.execute import execute_notebook

log = logging.getLogger(__name__)

OTHER_FILES = 16


@dataclass(frozen=True)
class DryRun:
    files: int
    seconds: float
    peak_memory_mb: float
    unreadable: list[str]
    degraded: bool
    slowdown: float
    projected_seconds: float
    limit_seconds: float
    failure: str | None


def dry_run(build: Build, data: DataFolder, budget_s: float | None = None, out: Path | None = None) -> DryRun:
    """Run on the folder's test soundscapes, or else on a few other files, with `budget_s` as this run's limit."""
    competition = build.record.competition
    if unknown := sorted(set(data.classes) - set(build.record.classes)):
        raise InputError(f"{data.sample_path}: {build.folder} does not score {unknown[0]}. Build for this data.")
    audio = data.test_soundscapes() or data.other_audio(OTHER_FILES)
    log.info("Running the notebook on %d files", len(audio))
    run = execute_notebook(build, data, audio, budget_s or competition.limit_s, out)
    timings = measure()
    window_s = run.scoring_seconds / max(1, run.windows)
    projected_s = timings.project(run.seconds - run.scoring_seconds, window_s, competition)

    failure = None
    if run.out_of_time:
        failure = f"Time ran out, and {run.out_of_time} of {run.files} files were not scored."
    elif budget_s and run.seconds > budget_s:
        failure = f"The notebook took {run.seconds:.1f} s, more than the budget of {budget_s:g} s."
    elif not fits(projected_s, competition.limit_s):
        failure = (
            f"The hidden set would take about {projected_s / 60:.1f} min, which does not fit the limit of "
            f"{competition.limit_minutes:g} min with a margin."
        )
    return DryRun(
        files=run.files,
        seconds=run.seconds,
        peak_memory_mb=run.peak_memory_mb,
        unreadable=run.unreadable,
        degraded=run.out_of_time > 0,
        slowdown=timings.slowdown,
        projected_seconds=projected_s,
        limit_seconds=competition.limit_s,
        failure=failure and f"{build.folder}: {failure} Plan fewer or smaller members.",
    )
