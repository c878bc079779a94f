"""Any stretch of a recording's kept audio, in bounded memory."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from kit.data.documents import fingerprint
from kit.data.progress import track_in_threads
from kit.data.recording import Recording
from kit.data.resources import cache_folder, file_stamp
from kit.runtime.audio import RATE_HZ, Floats, UnreadableAudio, read_audio, read_blocks
from kit.runtime.files import replacing

MAX_CACHED_SAMPLES = 600 * RATE_HZ  # caching decodes a recording whole, which a long one does not repay
SPARE_DISK_BYTES = 2 * 2**30  # left for checkpoints
STORED_SUM_PIECES = 2  # a recording of more pieces than this keeps its sum on disk


class CropReader:
    """Decodes only the part that is asked for. A folder small enough for `cache_mb` is kept in memory instead."""

    def __init__(self, recordings: Sequence[Recording] = (), cache_mb: float = 0) -> None:
        self.cache: dict[Path, Floats] = {}
        short = [recording for recording in recordings if recording.samples <= MAX_CACHED_SAMPLES]
        if 4 * sum(recording.samples for recording in short) <= cache_mb * 2**20:
            track_in_threads(self._keep, [recording.path for recording in short], "Caching audio")

    def read(self, recording: Recording, start: int, samples: int) -> Floats:
        """`samples` from `start`, both counted in the kept audio, with zeros outside it."""
        wave_t, position = np.zeros(samples, np.float32), -start
        for span in recording.spans:
            first, end = max(0, position), min(samples, position + span.end - span.start)
            if first < end:
                heard_t = self._decode(recording.path, span.start + first - position, end - first)
                wave_t[first : first + heard_t.size] = heard_t
            position += span.end - span.start
        return wave_t

    def first_and_last(self, recording: Recording, samples: int) -> Floats:
        """The two ends joined, or all of a recording that is no longer than `samples`."""
        if recording.kept_samples <= samples:
            return self.read(recording, 0, recording.kept_samples)
        half = samples // 2
        return np.concatenate(
            [self.read(recording, 0, samples - half), self.read(recording, recording.kept_samples - half, half)]
        )

    def summed(self, recording: Recording, samples: int) -> Floats:
        """The recording cut into pieces of `samples` and added up; or all of one that is shorter.

        Shifting a recording round before this only shifts the sum round. So a long one is decoded once, ever.
        """
        if recording.kept_samples <= STORED_SUM_PIECES * samples:
            pieces = self.read(recording, 0, STORED_SUM_PIECES * samples).reshape(-1, samples)
            return pieces.sum(axis=0)[: recording.kept_samples]
        stored = cache_folder() / "sums" / f"{fingerprint(file_stamp(recording.path), recording.spans, samples)}.npy"
        if stored.is_file():
            return np.load(stored).astype(np.float32)
        sum_t = _stream_sum(recording, samples)
        halves_t = (sum_t / (np.abs(sum_t).max() or 1)).astype(np.float16)  # training sets its own level
        with suppress(OSError):  # a cache that is full or read-only costs time, and not the run
            stored.parent.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(stored.parent).free > SPARE_DISK_BYTES:
                with replacing(stored) as draft, draft.open("wb") as file:
                    np.save(file, halves_t)
        return halves_t.astype(np.float32)

    def _keep(self, path: Path) -> None:
        with suppress(UnreadableAudio):  # reported when a crop of it is asked for
            self.cache[path] = read_audio(path)

    def _decode(self, path: Path, start: int, samples: int) -> Floats:
        return (
            self.cache[path][start : start + samples]
            if path in self.cache
            else read_audio(path, start, samples)[:samples]
        )


def _stream_sum(recording: Recording, samples: int) -> Floats:
    sum_t, position = np.zeros(samples, np.float32), 0
    for span in recording.spans:
        for block_t in read_blocks(recording.path, span.start, span.end - span.start):
            aligned_t = np.pad(block_t, (position, -(position + block_t.size) % samples))
            sum_t += aligned_t.reshape(-1, samples).sum(axis=0)
            position = (position + block_t.size) % samples
    return sum_t
