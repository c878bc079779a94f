"""A run's scores for validation audio: those that training kept, or else computed once and cached."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from kit.data.documents import fingerprint
from kit.data.folder import DataFolder
from kit.data.progress import track
from kit.data.resources import file_stamp, runtime_hashes
from kit.data.scores import read_scores
from kit.data.staging import cached_folder
from kit.export.models import export_run, export_trees, model_keys
from kit.runtime.ensemble import score_files
from kit.runtime.loading import open_network
from kit.runtime.rows import score_table, write_table
from kit.runtime.trees import Rescorer
from kit.train.run import Run

log = logging.getLogger(__name__)

SCORES_FILE = "scores.csv"

FilesByFolds = Mapping[tuple[int, ...], Sequence[Path]]  # the files that the mean of each set of folds is to score


def soundscape_scores(
    run: Run, data: DataFolder, paths: Sequence[Path], folds: int, shifted: bool = False, rescored: bool = False
) -> pd.DataFrame:
    """Of the run's first `folds` models."""
    team = tuple(range(folds))
    return computed_scores(run, data, [team, *map(file_stamp, paths)], lambda: {team: paths}, shifted, rescored)


def computed_scores(
    run: Run,
    data: DataFolder,
    audio_key: object,
    files: Callable[[], FilesByFolds],
    shifted: bool = False,
    rescored: bool = False,
) -> pd.DataFrame:
    """In float32, through the notebook's runtime. `audio_key` stands for the files, which are needed only once."""

    def fill(folder: Path) -> None:
        log.info("Scoring the %s with %s", "shifted pass" if shifted else "validation audio", run.folder)
        models, classes, tables = export_run(run, data, "f32"), run.record.classes, []
        member = cache(lambda fold: open_network(models[fold], classes).as_member(shifted=shifted))
        for folds, paths in files().items():
            members = list(map(member, folds))
            scored = list(track(score_files(paths, members), "Scoring", len(paths)))
            if rescored:
                scored = Rescorer.load(export_trees(run), classes).apply(scored, range(len(folds)))
            tables.append(score_table(scored, members, classes))
        write_table(pd.concat(tables), folder / SCORES_FILE)

    key = fingerprint(model_keys(run, data, "f32"), audio_key, shifted, rescored and run.trees_key, runtime_hashes())
    table = read_scores(cached_folder("predictions", key, fill) / SCORES_FILE)
    assert table is not None
    return table
