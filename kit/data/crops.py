"""Pieces of recordings as spectrograms, in bounded memory."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from kit.data.metadata import Recording
from kit.data.progress import track
from kit.runtime.audio import Floats, UnreadableAudio, read_audio
from kit.runtime.mel import MelSpec, power_mel

MAX_CACHED_FRAMES = 40_000  # caching decodes a recording whole, which a long one does not repay


def loop_frames(mel_mf: Floats, start: int, frames: int) -> Floats:
    """`frames` frames from `start`, beginning again at the end. Silence as padding would be unlike any recording."""
    if start + frames <= mel_mf.shape[1]:
        return mel_mf[:, start : start + frames]
    return mel_mf.take(np.arange(start, start + frames), axis=1, mode="wrap")


class CropReader:
    """Decodes only the part that is asked for. A folder small enough for `cache_mb` is kept in memory instead."""

    def __init__(self, recordings: Sequence[Recording], spec: MelSpec, cache_mb: float) -> None:
        self.spec = spec
        self.cache: dict[Path, Floats] = {}
        short = [recording for recording in recordings if self.frames(recording) <= MAX_CACHED_FRAMES]
        if sum(self.frames(recording) for recording in short) * spec.n_mels * 4 <= cache_mb * 2**20:
            for recording in track(short, "Caching spectrograms"):
                with suppress(UnreadableAudio):  # reported when a crop of it is asked for
                    self.cache[recording.path] = power_mel(read_audio(recording.path), spec)

    def frames(self, recording: Recording) -> int:
        return self.spec.frames(recording.samples)

    def read(self, recording: Recording, start: int, frames: int) -> Floats:
        """(m, frames) of the recording's power mel from frame `start`, looped where the recording ends."""
        if recording.path in self.cache:
            return loop_frames(self.cache[recording.path], start, frames)
        hop = self.spec.hop
        margin = -(-self.spec.n_fft // hop)  # so that the outer frames hear their whole window
        first = 0 if start + frames > self.frames(recording) else max(0, start - margin)
        wave_t = read_audio(recording.path, first * hop, (start + frames + margin - first) * hop)
        return loop_frames(power_mel(wave_t, self.spec), start - first, frames)
