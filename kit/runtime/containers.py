"""Formats that libsndfile does not read, through FFmpeg. No competition has them, so a notebook never imports it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CONTAINER_SUFFIXES = {".m4a"}
SETTLING_S = 0.2  # an AAC frame is decoded with the one before it


class ContainerAudio:
    """As much of a `soundfile.SoundFile` as the kit uses."""

    def __init__(self, container: Any, resampler: Any) -> None:
        self.container, self.stream, self.resampler = container, container.streams.audio[0], resampler
        self.samplerate, self.start = self.stream.codec_context.sample_rate, self.stream.start_time or 0
        self.frames = round((self.stream.duration or 0) * self.stream.time_base * self.samplerate)
        self.position, self.blocks, self.rest_t = 0, self._decode(), np.empty(0, np.float32)

    def seek(self, position: int) -> None:
        seconds = max(0, position / self.samplerate - SETTLING_S)
        self.container.seek(self.start + int(seconds / self.stream.time_base), stream=self.stream)
        self.position, self.blocks = position, self._decode()

    def read(self, count: int, dtype: str) -> NDArray[np.float32]:
        parts, size = [self.rest_t], self.rest_t.size
        while size < count and (block_t := next(self.blocks, None)) is not None:
            parts.append(block_t)
            size += block_t.size
        wanted_t, self.rest_t = np.split(np.concatenate(parts, dtype=dtype), [count])
        return wanted_t

    def _decode(self) -> Iterator[NDArray[np.float32]]:
        """In mono, from `position` to the end that the file states."""
        for frame in self.container.decode(self.stream):
            first = round((frame.pts - self.start) * self.stream.time_base * self.samplerate)
            for floats in self.resampler.resample(frame):
                yield floats.to_ndarray().mean(axis=0)[max(0, self.position - first) : max(0, self.frames - first)]


@contextmanager
def open_container(path: Path) -> Iterator[ContainerAudio]:
    """Raises ValueError for what cannot be decoded."""
    import av

    try:
        # As a file and with its format named, so that FFmpeg takes neither name nor content for an address.
        with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
            if not container.streams.audio:
                raise ValueError("it has no sound track")
            yield ContainerAudio(container, av.AudioResampler("fltp"))
    except av.FFmpegError as error:
        raise ValueError(error.strerror) from error
