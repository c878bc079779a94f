"""One length for every recording. A clip is audio, and a map from the frames that training sees to the audio's frames.

Looping, padding, stretching and shuffling only change the map, so the spectrogram of no sample is computed twice.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from kit.data.crops import CropReader
from kit.data.recording import Recording
from kit.runtime.audio import WINDOW_SAMPLES, Floats, padded_slice
from kit.runtime.mel import MelSpec
from kit.train.settings import Length, Padding

SILENT = -1
ANY_START = 1.5  # a recording under this many crops long is looped from any point, or its crops would be much the same


@dataclass(frozen=True)
class Clip:
    wave_t: Floats  # its frame i begins at sample i * hop, and its length is a whole number of hops
    frames_f: NDArray[np.int64]  # or SILENT
    first: int | None = None  # the frame of the recording's kept audio at which the wave begins, if it is one stretch


@dataclass(frozen=True)
class Cutter:
    reader: CropReader
    mel: MelSpec
    method: Length
    pad: Padding
    length: int  # t0, in frames

    def cut(self, recording: Recording, frames: int, speed: float, rng: np.random.Generator) -> Clip:
        """A clip of `frames` frames. Those beyond t0 are padding."""
        mel, content = self.mel, min(frames, self.length)
        span, total = max(1, round(content * speed)), mel.frames(recording.kept_samples)
        read, first, shift = partial(self.reader.read, recording), 0, 0
        if self.method == "crop":
            if self.pad == "loop" and total < ANY_START * span:
                shift = draw_start(recording, total, span, mel.hop, rng)
            else:
                first = draw_start(recording, max(1, total - span + 1), span, mel.hop, rng)
            if shift + span <= total:
                first, shift = first + shift, 0
            heard = total if shift else min(total, span)
        else:
            heard = min(total, self.length)
            if self.method != "first":
                whole = self.reader.summed if self.method == "sum" else self.reader.first_and_last
                read = partial(padded_slice, whole(recording, self.length * mel.hop))

        frames_f = shift + np.arange(frames) * span // content
        if self.method == "sum":
            frames_f = (frames_f + rng.integers(self.length)) % self.length
        elif self.pad == "zeros":  # a short recording belongs in the window, and not in the margin before it
            frames_f -= min(mel.margin_frames, max(0, content - heard) // 2)
        if self.pad == "loop":
            frames_f %= heard
        else:
            frames_f[(frames_f < 0) | (frames_f >= heard) | (np.arange(frames) >= content)] = SILENT
        wave_t = read(*_samples_under(first, heard, mel))
        return Clip(wave_t, frames_f, first if self.method in ("crop", "first") else None)


def _samples_under(first: int, frames: int, mel: MelSpec) -> tuple[int, int]:
    """The start and the length of the audio that these frames need."""
    return first * mel.hop - mel.n_fft // 2, (frames - 1 + -(-mel.n_fft // mel.hop)) * mel.hop


def cut_windows(
    reader: CropReader,
    recording: Recording,
    window: int,
    tiles: int,
    mel: MelSpec,
    speed: float,
    rng: np.random.Generator,
) -> Clip:
    """Tiles that are a soundscape's own windows from `window` on, so that their labels hold.

    A lone tile without margins is also stretched and turned round, within its window.
    """
    frames, first = tiles * mel.window_frames + 2 * mel.margin_frames, window * WINDOW_SAMPLES // mel.hop
    first, frames_f = first - mel.margin_frames, np.arange(frames)
    if frames == mel.window_frames:
        frames_f = (rng.integers(frames) + (frames_f * speed).astype(np.int64)) % frames
    wave_t = reader.read(recording, *_samples_under(first, frames, mel))
    is_inside_f = (first + frames_f >= 0) & (first + frames_f < mel.frames(recording.samples))
    return Clip(wave_t, np.where(is_inside_f, frames_f, SILENT), first)


def draw_start(recording: Recording, starts: int, frames: int, hop: int, rng: np.random.Generator) -> int:
    """One of the first `starts` frames, in proportion to the weight of the audio at the crop's centre."""
    if len(spans := recording.spans) > 1:
        ends = np.cumsum([span.end - span.start for span in spans]) // hop
        bounds = np.concatenate([[0], (ends[:-1] - frames // 2).clip(0, starts), [starts]])
        mass = np.diff(bounds) * [span.weight for span in spans]
        chosen = rng.choice(len(spans), p=mass / mass.sum())
        return int(rng.integers(bounds[chosen], bounds[chosen + 1]))
    return int(rng.integers(starts))


def shuffle_cells(frames_f: NDArray[np.int64], cell: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Grid shuffle along time. The grid starts anywhere, since one on the tiles' edges would change no tile."""
    cells = np.split(frames_f, range(int(rng.integers(cell)), len(frames_f), cell))
    return np.concatenate([cells[index] for index in rng.permutation(len(cells))])
