"""Decoding. Training and inference both hear audio through this module: mono, float32, 32 kHz."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from kit.runtime.containers import CONTAINER_SUFFIXES, ContainerAudio, open_container
from kit.runtime.errors import InputError
from kit.runtime.files import reachable

Floats = NDArray[np.float32]

RATE_HZ = 32_000
WINDOW_S = 5
WINDOW_SAMPLES = RATE_HZ * WINDOW_S
AUDIO_SUFFIXES = {".flac", ".mp3", ".ogg", ".opus", ".wav", *CONTAINER_SUFFIXES}
BLOCK_SAMPLES = 1 << 20
LOUDEST = 1e12  # full scale is 1, and the power of a sample much beyond this overflows
MAX_AUDIO_HOURS = 24
MAX_SAMPLES = MAX_AUDIO_HOURS * 3600 * RATE_HZ


class UnreadableAudio(InputError):
    def __init__(self, path: Path, cause: str, fix: str = "Replace the file or remove it") -> None:
        super().__init__(f"{path}: not usable as audio ({cause}). {fix}.")
        self.path = path


def list_audio(folder: Path, nested: bool = False) -> list[Path]:
    """The audio files in a folder, or if `nested` at any depth, without hidden ones such as macOS's `._` companions."""
    paths = folder.glob("**/[!.]*" if nested else "[!.]*")
    return sorted(path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES and not path.is_dir())


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile | ContainerAudio]:
    if not reachable(path).is_file():
        raise UnreadableAudio(
            path, "a link to no file" if path.is_symlink() else "no such file", "Restore it, or correct its path"
        )
    name = bytes(path) if os.name == "posix" else path  # there, a name need not be text
    try:
        with open_container(path) if path.suffix.lower() in CONTAINER_SUFFIXES else soundfile.SoundFile(name) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise UnreadableAudio(path, error.error_string.rstrip(".")) from error
    except (ValueError, OSError) as error:
        raise UnreadableAudio(path, str(error)) from error


def count_samples(path: Path) -> int:
    """The length at 32 kHz that the file's header claims."""
    with open_audio(path) as file:
        if not 0 < file.frames <= MAX_AUDIO_HOURS * 3600 * file.samplerate:
            require_within_limit(path)
            raise UnreadableAudio(path, "it is empty or cut off")
        return round(file.frames * RATE_HZ / file.samplerate)


def read_blocks(path: Path, start: int = 0, samples: int | None = None) -> Iterator[Floats]:
    """Decode a whole file, or only `samples` samples from `start`, both counted at 32 kHz."""
    with open_audio(path) as file:
        rate_hz, heard = file.samplerate, 0
        resampler = None if rate_hz == RATE_HZ else soxr.ResampleStream(rate_hz, RATE_HZ, 1)
        if samples is None and file.frames > MAX_AUDIO_HOURS * 3600 * rate_hz:
            require_within_limit(path)
        if start:
            file.seek(start * rate_hz // RATE_HZ)
        wanted = (MAX_SAMPLES if samples is None else samples) * rate_hz // RATE_HZ
        # Until the samples end, because a damaged header can claim any length.
        while (block := file.read(min(wanted - heard, BLOCK_SAMPLES), dtype="float32")).size:
            if not -LOUDEST < block.min() <= block.max() < LOUDEST:
                raise UnreadableAudio(path, "some samples are not numbers, or far too large")
            heard += len(block)
            block_t = block if block.ndim == 1 else block.mean(axis=1)
            yield resampler.resample_chunk(block_t) if resampler else block_t
    if not heard:
        raise UnreadableAudio(path, "it holds no samples")
    if resampler:
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def read_audio(path: Path, start: int = 0, samples: int | None = None) -> Floats:
    return np.concatenate(list(read_blocks(path, start, samples)))


def padded_slice(wave_t: Floats, start: int, samples: int) -> Floats:
    """`samples` from `start`, with zeros outside the wave."""
    piece_t, heard_t = np.zeros(samples, np.float32), wave_t[max(0, start) : max(0, start + samples)]
    piece_t[max(0, -start) :][: heard_t.size] = heard_t
    return piece_t


def require_within_limit(path: Path) -> None:
    """By listening beyond it, since a damaged header can claim any length."""
    try:
        read_audio(path, MAX_SAMPLES, RATE_HZ)
    except UnreadableAudio:
        return
    raise UnreadableAudio(path, f"it is over the limit of {MAX_AUDIO_HOURS} hours", "Split it")


def has_sound(path: Path) -> bool:
    """Whether the file's first window can be read, and is not digital silence."""
    try:
        return bool(read_audio(path, 0, WINDOW_SAMPLES).any())
    except UnreadableAudio:
        return False


def count_windows(samples: int) -> int:
    return max(1, round(samples / WINDOW_SAMPLES))
