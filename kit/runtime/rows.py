"""The submission table: its rows, and the CSV."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kit.runtime.audio import WINDOW_S
from kit.runtime.blend import blend
from kit.runtime.ensemble import FileScores, Member, score_files
from kit.runtime.files import replacing
from kit.runtime.post import PostProcessing

PLAIN_MEAN = PostProcessing()


def row_ids(path: Path, windows: int) -> list[str]:
    return [f"{path.stem}_{WINDOW_S * (window + 1)}" for window in range(windows)]


def row_stem(row_id: str) -> str:
    """The name of the row's file, without its suffix."""
    return row_id.rpartition("_")[0]


def score_table(
    files: Iterable[FileScores], members: Sequence[Member], classes: Sequence[str], post: PostProcessing = PLAIN_MEAN
) -> pd.DataFrame:
    """The blend, with a row for each window that was scored."""
    scored = [file for file in files if file.scores]
    rows = [row for file in scored for row in row_ids(file.path, file.windows)]
    scores_wc = np.empty((0, len(classes)), np.float32)
    if scored:
        stems, windows = [file.path.stem for file in scored], [file.windows for file in scored]
        scores_wc = post.apply(blend(scored, members, post.blend), stems, windows, classes)
    return pd.DataFrame(scores_wc, pd.Index(rows, name="row_id"), list(classes))


def score_alone(member: Member, paths: Sequence[Path], classes: Sequence[str]) -> pd.DataFrame:
    return score_table(score_files(paths, [member]), [member], classes)


def expected_rows(windows: Mapping[Path, int], sample_rows: Sequence[str]) -> list[str]:
    """The sample submission's rows when it covers every file; otherwise the rows that the files' lengths give."""
    if {path.stem for path in windows} <= {row_stem(row) for row in sample_rows}:
        return list(sample_rows)
    return list(dict.fromkeys(row for path, count in windows.items() for row in row_ids(path, count)))


def fill_rows(table: pd.DataFrame, rows: Sequence[str]) -> pd.DataFrame:
    """Exactly `rows`. One without a score gets each class's mean: the chance of a call, when nothing is known."""
    filled = table[~table.index.duplicated()].reindex(list(rows))
    return filled.fillna(table.mean().fillna(1 / (1 + table.shape[1])))


def write_table(table: pd.DataFrame, path: Path) -> None:
    """With all the digits of a float32, so that the file adds no ties. It takes `to_csv` over three times as long."""
    numbers = (",%s" if list(table.columns) == ["birds"] else ",%.9g" * table.shape[1]) + "\n"
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow([table.index.name, *table.columns])
        names = csv.writer(file, lineterminator="")
        for name, row in zip(table.index, table.to_numpy(), strict=True):
            names.writerow([name])
            file.write(numbers % tuple(row.tolist()))
