"""A competition folder and a ledger of any size. Its audio is hard links to a few files, so it takes little room."""

from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from kit.data.competition import load_competition
from kit.data.documents import write_json
from kit.data.folder import DataFolder
from kit.data.resources import STATE_FOLDER
from kit.data.synthetic import coloured_noise, write_tables
from kit.runtime.audio import MAX_AUDIO_HOURS, RATE_HZ
from kit.runtime.rows import row_ids
from kit.ship.build import BuiltMember
from kit.ship.leaderboard import Verdict
from kit.ship.ledger import Entry, Ledger
from kit.ship.local_board import LocalBoard, LocalSubmission

RECORDINGS, SOUNDSCAPES, LABELLED, LONG_MINUTES, ENTRIES = 35_000, 1_100, 66, 180, 500  # at a scale of 1
CLASSES = [f"bird{number}" for number in range(234)]
DISTINCT_RECORDINGS = 100


def write_noise(path: Path, seconds: int, rng: np.random.Generator, kind: str | None = None) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    noise_t = coloured_noise(min(seconds, 60) * RATE_HZ, rng)
    with soundfile.SoundFile(path, "w", RATE_HZ, 1, format=kind) as file:
        for _, second_t in zip(range(seconds), cycle(noise_t.reshape(-1, RATE_HZ))):
            file.write(second_t)
    return path


def link(path: Path, original: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.hardlink_to(original)


def write_folder(work: Path, scale: float) -> DataFolder:
    """As `data`, beside one long recording."""
    competition, rng, root = load_competition("birdclef-2026"), np.random.default_rng(0), work / "data"
    layout, clips = competition.layout, []
    sounds = [write_noise(work / f"sounds/{n}.ogg", 5 + n * 3 // 5, rng) for n in range(DISTINCT_RECORDINGS)]
    for number, sound, species in zip(range(round(scale * RECORDINGS)), cycle(sounds), cycle(CLASSES)):
        clips.append((species, f"recorder {rng.zipf(1.2) % 2500}", f"{species}/XC{number}.ogg"))
        link(root / layout.audio / clips[-1][2], sound)

    def soundscapes(folder: str, name: str, count: int) -> pd.DataFrame:
        sound = write_noise(work / f"sounds/{name}.wav", 5 * competition.test_windows, rng)
        for path in (paths := [root / folder / f"{name}{n}.wav" for n in range(max(4, round(scale * count)))]):
            link(path, sound)
        rows = pd.Index([row for path in paths for row in row_ids(path, competition.test_windows)], name="row_id")
        return pd.DataFrame(rng.random((len(rows), len(CLASSES)), np.float32) < 0.005, rows, CLASSES).astype("int8")

    soundscapes(layout.soundscapes[0], "plain", SOUNDSCAPES)
    truths = (
        soundscapes(layout.test, "test", SOUNDSCAPES),
        soundscapes(layout.labelled_soundscapes, "labelled", LABELLED),
    )
    write_tables(root, competition, clips, *truths)
    write_noise(work / "long.wav", round(60 * min(scale * LONG_MINUTES, 60 * MAX_AUDIO_HOURS)), rng, "RF64")
    return DataFolder(root, competition)


def write_ledger(work: Path, data: DataFolder, scale: float) -> None:
    """Scored blends of one to four runs, on the local leaderboard and on earlier days."""
    rng, count, board = np.random.default_rng(0), round(scale * ENTRIES), LocalBoard(data, work / STATE_FOLDER)
    for number in range(count):
        runs = [f"run{run}" for run in rng.choice(1 + count // 2, rng.integers(1, 5))]
        entry = Entry(
            tag=f"kit-{number:012}-0000",
            created=datetime.now(UTC) - timedelta(days=1, hours=5 * number),
            leaderboard=board.name,
            account=board.account,
            competition=data.competition.slug,
            notebook_sha256=f"{number:064}",
            members=[BuiltMember(run=run, model=run, weight=1, run_id=run, setting=run[:-1]) for run in runs],
            staged="",
            state="scored",
            verdict=Verdict(public_score=f"{rng.normal(0.8, 0.02):.3f}"),
        )
        Ledger(work / STATE_FOLDER).record(entry)
        write_json(board.folder / f"{entry.tag}.json", LocalSubmission(day=entry.created.date(), verdict=entry.verdict))
