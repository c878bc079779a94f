"""From a file to a spectrogram tile for each window, piece by piece. Axes: w windows, m mel bands, f frames."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kit.runtime.audio import WINDOW_S, WINDOW_SAMPLES, Floats, count_windows, read_blocks
from kit.runtime.mel import MAX_MARGIN_S, MelSpec, power_mel
from kit.runtime.waves import WaveSpec

FrontEnd = MelSpec | WaveSpec

PIECE_WINDOWS = 12
SHARED_WINDOWS = int(MAX_MARGIN_S / WINDOW_S) + 2  # on each side of a piece: a tile's margin, shift and last frame


@dataclass(frozen=True)
class Piece:
    """A few of a file's windows, with enough of the audio around them to be worked on alone."""

    windows: range
    wave_t: Floats
    offset: int  # of the wave's first sample in the file

    def tiles(self, spec: FrontEnd) -> Floats:
        """(w, m, f) power. Where a tile reaches past the file, its own window is repeated."""
        return self.passes(spec, [False])[False]

    def passes(self, spec: FrontEnd, shifts: Collection[bool]) -> dict[bool, Floats]:
        """The windows' own tiles, those half a window later, or both, from one spectrogram."""
        if isinstance(spec, WaveSpec):
            first, count = self.windows[0] * WINDOW_SAMPLES - self.offset, len(self.windows)
            return {shift: spec.cut(self.wave_t, first + shift * WINDOW_SAMPLES // 2, count) for shift in shifts}
        frames, half = spec.frames(self.offset + self.wave_t.size), spec.window_frames // 2
        own = [window * WINDOW_SAMPLES // spec.hop for window in self.windows]
        starts = {False: own, True: [max(start, min(start + half, frames - half - 1)) for start in own]}
        first = max(0, own[0] - spec.margin_frames)
        end = min(starts[any(shifts)][-1] + spec.window_frames + spec.margin_frames, frames)
        mel_mf = power_mel(self.wave_t, spec, first * spec.hop - self.offset, end - first)
        return {shift: np.stack([cut_tile(mel_mf, start - first, spec) for start in starts[shift]]) for shift in shifts}


def cut_tile(mel_mf: Floats, start: int, spec: MelSpec) -> Floats:
    first, end = start - spec.margin_frames, start + spec.window_frames + spec.margin_frames
    if first >= 0 and end <= mel_mf.shape[1]:
        return mel_mf[:, first:end]
    frames = np.arange(first, end)
    repeated = start + (frames - start) % min(spec.window_frames, mel_mf.shape[1] - start)
    return mel_mf.take(np.where((frames >= 0) & (frames < mel_mf.shape[1]), frames, repeated), axis=1)


def read_pieces(path: Path, samples: int | None = None) -> Iterator[Piece]:
    """A file, or its first `samples`, as it is decoded. So a file of any length takes little memory."""
    wave_t, offset, first = np.empty(0, np.float32), 0, 0
    for block_t in read_blocks(path, 0, samples):
        wave_t = np.concatenate([wave_t, block_t])
        while offset + wave_t.size >= (first + PIECE_WINDOWS + SHARED_WINDOWS) * WINDOW_SAMPLES:
            yield Piece(range(first, first + PIECE_WINDOWS), wave_t, offset)
            first += PIECE_WINDOWS
            passed = (first - SHARED_WINDOWS) * WINDOW_SAMPLES - offset
            wave_t, offset = wave_t[passed:], offset + passed
    windows = count_windows(offset + wave_t.size)
    for start in range(first, windows, PIECE_WINDOWS):
        yield Piece(range(start, min(start + PIECE_WINDOWS, windows)), wave_t, offset)


def read_tiles(path: Path, spec: FrontEnd, windows: int | None = None) -> Floats:
    """The tiles of a whole file, or of its first `windows`."""
    return np.concatenate([piece.tiles(spec) for piece in read_pieces(path, windows and windows * WINDOW_SAMPLES)])
