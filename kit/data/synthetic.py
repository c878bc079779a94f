"""A small made-up competition: whistled calls in noise, laid out like a real one."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from kit.data.competition import Competition
from kit.data.metrics import SOLUTION_FILE
from kit.data.sounds import write_audio
from kit.data.staging import staged_folder
from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES, Floats
from kit.runtime.rows import row_ids

# A note's first and last pitch in Hz, its length in seconds, and the notes in a call.
CALLS = {
    "riser1": (2000, 4000, 0.25, 3),
    "faller1": (4200, 2200, 0.25, 3),
    "piper1": (3000, 3000, 0.50, 2),
    "ticker1": (7500, 6000, 0.04, 12),
    "hooter1": (700, 600, 0.40, 2),
    "triller1": (5000, 6500, 0.07, 10),
}
AUTHORS = 4


def whistle(species: str, rng: np.random.Generator) -> Floats:
    first_hz, last_hz, note_s, notes = CALLS[species]
    samples = round(note_s * rng.uniform(0.85, 1.15) * RATE_HZ)
    pitch_hz = np.linspace(first_hz, last_hz, samples) * rng.uniform(0.93, 1.07)
    note_t = np.sin(2 * np.pi * pitch_hz.cumsum() / RATE_HZ) * np.hanning(samples)
    return np.tile(np.pad(note_t, (0, samples // 2)), notes).astype(np.float32)


def coloured_noise(samples: int, rng: np.random.Generator) -> Floats:
    noise_t = lfilter([1], [1, -rng.uniform(0.5, 0.95)], rng.standard_normal(samples))
    return 0.02 * noise_t / noise_t.std()


def _write_scene(path: Path, heard: list[list[str]], loudness: float, rng: np.random.Generator) -> None:
    """A window of coloured noise for each list in `heard`, with a call of each species in it."""
    wave_t = coloured_noise(len(heard) * WINDOW_SAMPLES, rng)
    for window, names in enumerate(heard):
        for species in names:
            call_t = whistle(species, rng) * loudness * rng.uniform(0.3, 1)
            start = window * WINDOW_SAMPLES + rng.integers(WINDOW_SAMPLES - call_t.size)
            wave_t[start : start + call_t.size] += call_t
    write_audio(path, wave_t)


def _write_soundscapes(folder: Path, first: int, files: int, windows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the truth, row by species."""
    tables = []
    for number in range(first, first + files):
        path = folder / f"soundscape_{number}.ogg"
        truth = pd.DataFrame(rng.random((windows, len(CALLS))) < 0.25, row_ids(path, windows), list(CALLS))
        _write_scene(path, [list(truth.columns[row]) for row in truth.to_numpy()], 0.07, rng)
        tables.append(truth.astype(int))
    return pd.concat(tables).rename_axis("row_id")


def write_tables(
    root: Path, competition: Competition, clips: list[tuple[str, str, str]], solution: pd.DataFrame, truth: pd.DataFrame
) -> None:
    """From each clip's species, author and file, and the truth of the test and of the labelled soundscapes."""
    layout = competition.layout
    metadata = pd.DataFrame(clips, columns=["primary_label", "author", "filename"])
    metadata.insert(1, "secondary_labels", "[]")
    metadata.to_csv(root / layout.metadata, index=False)
    solution.to_csv(root / SOLUTION_FILE)
    (solution[:3] * 0.0).to_csv(root / layout.sample)
    birds = [" ".join(truth.columns[row == 1]) or "nocall" for row in truth.to_numpy()]
    pd.DataFrame({"birds": birds}, truth.index).to_csv(root / layout.soundscape_labels)


def generate_competition(
    root: Path, competition: Competition, clips_per_species: int = 8, test_files: int = 6, windows: int = 12
) -> None:
    rng, layout = np.random.default_rng(0), competition.layout
    with staged_folder(root) as draft:
        rows = []
        for species in CALLS:
            for clip in range(clips_per_species):
                filename = f"{species}/clip{clip}.ogg"
                _write_scene(draft / layout.audio / filename, [[species]] * rng.integers(1, 4), 0.1, rng)
                rows.append((species, f"recorder {clip % AUTHORS}", filename))
        solution = _write_soundscapes(draft / layout.test, 100, test_files, windows, rng)
        truth = _write_soundscapes(draft / layout.labelled_soundscapes, 200, 2, windows, rng)
        _write_soundscapes(draft / layout.soundscapes[0], 300, 2, windows, rng)
        write_tables(draft, competition, rows, solution, truth)
