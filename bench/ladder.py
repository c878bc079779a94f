"""The 2021 paper's ladder, on test soundscapes that chose no epoch, round or threshold.

python -m bench.ladder rewrite DATA OUT     # a folder of the 2024 layout, in that of 2021
python -m bench.ladder score RUN --data OUT
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd

from kit.data.competition import load_competition
from kit.data.folder import DataFolder
from kit.data.metrics import SOLUTION_FILE, read_solution
from kit.data.row_f1 import read_birds, row_f1
from kit.runtime.audio import list_audio
from kit.runtime.birds import NOCALL, name_birds
from kit.runtime.ensemble import score_files
from kit.runtime.rows import row_stem, score_table
from kit.runtime.trees import Rescorer
from kit.train.model import load_model
from kit.train.run import open_run


def rewrite_as_2021(source: Path, out: Path) -> None:
    """Every soundscape is put at one site, on one day."""
    old, new = load_competition().layout, load_competition("birdclef-2021").layout
    shutil.copytree(source / old.audio, out / new.audio, copy_function=shutil.copyfile)
    metadata = pd.read_csv(source / old.metadata, dtype=str)
    metadata.assign(filename=metadata["filename"].str.rpartition("/")[2]).to_csv(out / new.metadata, index=False)
    for before, after in ((old.test, new.test), (old.labelled_soundscapes, new.labelled_soundscapes)):
        (out / after).mkdir()
        for path in list_audio(source / before):
            shutil.copyfile(path, out / after / f"{path.stem.rpartition('_')[2]}_COR_20190904{path.suffix}")
    truth = read_solution(source / SOLUTION_FILE)
    solution = pd.DataFrame(
        {"birds": [" ".join(truth.columns[row == 1]) or NOCALL for row in truth.to_numpy()]}, truth.index
    )
    tables = {
        SOLUTION_FILE: solution,
        new.sample: solution[:3].assign(birds=NOCALL),
        new.soundscape_labels: read_birds(source / old.soundscape_labels),
    }
    for name, table in tables.items():
        rows = [f"{row_stem(row).rpartition('_')[2]}_COR_{row.rpartition('_')[2]}" for row in table.index]
        table.set_axis(pd.Index(rows, name="row_id")).to_csv(out / name)


def print_ladder(folder: Path, data: DataFolder) -> None:
    record, truth = (run := open_run(folder)).record, read_birds(data.root / SOLUTION_FILE)
    models = [load_model(folder / name, run.recipe, len(record.classes)) for name in record.weights]
    members = [model.as_member() for model in models]
    files = list(score_files(data.test_soundscapes(), members))
    rescored = Rescorer.load(folder, record.classes).apply(files, range(len(members)))
    print(f"{NOCALL:10} {row_f1(truth, truth.assign(birds=NOCALL)):.3f}")
    for rung in record.metrics.ladder:
        table = score_table(files if rung.name == "threshold" else rescored, members, record.classes)
        f1 = row_f1(truth, name_birds(table, rung.threshold, rung.nocall_below))
        print(f"{rung.name:10} {f1:.3f}, and {rung.f1:.3f} where it was tuned")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["rewrite", "score"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    if args.action == "rewrite":
        rewrite_as_2021(*args.folders)
    else:
        print_ladder(args.folders[0], DataFolder(args.data, load_competition("birdclef-2021")))


if __name__ == "__main__":
    main()
