"""How long does `birdclef plan` take for 50 runs, on 10,000 labelled windows of 234 classes?

    python -m bench.planning_time WORK

The runs are copies of one barely trained model, with made-up validation scores, and all fit the budget, which is the
most work. The first command exports and times one of them. The later ones are what the figure is about.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from safetensors.torch import load_file, save_file

from bench.worlds import WINDOWS, World
from kit.data.competition import load_competition
from kit.data.documents import write_json
from kit.data.folder import DataFolder
from kit.data.synthetic import coloured_noise
from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES
from kit.runtime.files import file_sha256
from kit.runtime.rows import row_ids, write_table
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe
from kit.train.run import RUN_FILE, SOUNDSCAPES_FILE

FILES = 834
BARELY = ["model.pretrained=false", "model.drop_stages=3", "train.epochs=1", "train.samples_per_epoch=16"]


def prepare(work: Path) -> None:
    world, root, layout = World(0, settings=10, seeds=5, classes=234), work / "data", load_competition().layout
    part = world.part(1, FILES)
    for part_name in (layout.audio, layout.labelled_soundscapes):
        (root / part_name).mkdir(parents=True)
    soundfile.write(
        audio := root / layout.audio / "a.wav",
        coloured_noise(WINDOWS * WINDOW_SAMPLES, np.random.default_rng(0)),
        RATE_HZ,
    )
    pd.DataFrame(columns=["row_id", *part.classes]).to_csv(root / layout.sample, index=False)
    pd.DataFrame({"primary_label": part.classes[:1], "filename": "a.wav"}).to_csv(root / layout.metadata, index=False)
    taxa = np.repeat(["Aves", "Amphibia", "Insecta"], [170, 36, 28])
    pd.DataFrame({"primary_label": part.classes, "class_name": taxa}).to_csv(root / "taxonomy.csv", index=False)
    model = train_run(load_recipe("quick", BARELY), DataFolder(root, load_competition()), work / "model")

    paths = [root / layout.labelled_soundscapes / f"{f}_S{f % 9}_20250101_{f % 24:02}0000.wav" for f in range(FILES)]
    for path in paths:
        path.hardlink_to(audio)
    rows = pd.Index([row for path in paths for row in row_ids(path, WINDOWS)], name="row_id")
    birds = [" ".join(np.array(part.classes)[truth_c]) or "nocall" for truth_c in part.truth_wc]
    pd.DataFrame({"birds": birds}, rows).to_csv(root / layout.soundscape_labels)
    for number, scores_wc in part.scores.items():
        folder = shutil.copytree(model.folder, work / "runs" / f"run{number}")
        write_table(pd.DataFrame(scores_wc, rows, list(part.classes)), folder / SOUNDSCAPES_FILE)
        (name,), recipe = (
            model.record.weights,
            load_recipe("quick", [*BARELY, f"train.lr={1 + number // world.seeds}e-3"]),
        )
        save_file(load_file(folder / name), folder / name, {"copy": str(number)})  # so that it is another run
        changes = {"weights": {name: file_sha256(folder / name)}, "recipe": recipe}
        write_json(folder / RUN_FILE, model.record.model_copy(update=changes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    if not (work := parser.parse_args().work).exists():
        prepare(work)
    command = [str(Path(sys.executable).with_name("birdclef")), "plan", "--data", "data", "--precision", "f32"]
    for budget in ("1000m", "1000m", "30m"):
        started = time.perf_counter()
        subprocess.run([*command, "--budget", budget], cwd=work, check=True, stdout=subprocess.DEVNULL)
        print(f"--budget {budget}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
