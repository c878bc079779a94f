"""A generated competition whose songs fall anywhere, so that about half of them cross a window's edge.

A song is three phrases from a pool that all species share. The piece of one that a window holds often fits several
species, and only the audio beyond the edge tells them apart.
"""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from kit.data.competition import Competition
from kit.data.staging import staged_folder
from kit.data.synthetic import CALLS, coloured_noise, whistle, write_tables
from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES
from kit.runtime.rows import row_ids

SONGS = {f"song{number:02}": phrases for number, phrases in enumerate(list(permutations(CALLS, 3))[::5])}
CLIPS_PER_SPECIES = 12
SOUNDSCAPES = 24
LABELLED_SAMPLES = RATE_HZ // 4  # a window that holds this much of a song is positive


def write_singing(
    path: Path, windows: int, singers: list[str], pause_s: float, loudness: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Each singer repeats its song, with pauses of `pause_s` on average. Return the truth, row by species."""
    wave_t = coloured_noise(windows * WINDOW_SAMPLES, rng)
    truth = pd.DataFrame(0, pd.Index(row_ids(path, windows), name="row_id"), list(SONGS))
    edges = np.arange(windows + 1) * WINDOW_SAMPLES
    for species in singers:
        start, level = int(rng.uniform(0, pause_s) * RATE_HZ), loudness * 10 ** rng.uniform(-1, 0)
        while start < wave_t.size:
            song_t = np.concatenate([whistle(phrase, rng) for phrase in SONGS[species]])[: wave_t.size - start]
            wave_t[start : start + song_t.size] += level * song_t
            truth.loc[np.diff(edges.clip(start, start + song_t.size)) >= LABELLED_SAMPLES, species] = 1
            start += song_t.size + int(rng.uniform(0.2, 1.8) * pause_s * RATE_HZ)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave_t, RATE_HZ)
    return truth


def generate_continuous(root: Path, competition: Competition) -> None:
    rng, layout = np.random.default_rng(0), competition.layout

    def soundscapes(folder: Path) -> pd.DataFrame:
        paths = [folder / f"{folder.name}_{number}.wav" for number in range(SOUNDSCAPES)]
        return pd.concat(write_singing(p, 24, rng.permutation(list(SONGS))[:6].tolist(), 25, 0.04, rng) for p in paths)

    with staged_folder(root) as draft:
        clips = [(species, "", f"{species}/{clip}.wav") for species in SONGS for clip in range(CLIPS_PER_SPECIES)]
        for species, _, filename in clips:
            write_singing(draft / layout.audio / filename, 6, [species], 4, 0.08, rng)
        solution, truth = soundscapes(draft / layout.test), soundscapes(draft / layout.labelled_soundscapes)
        soundscapes(draft / layout.soundscapes[0])
        write_tables(draft, competition, clips, solution, truth)
