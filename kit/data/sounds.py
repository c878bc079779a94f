"""Writing audio that the kit has made up."""

import errno
from pathlib import Path

import soundfile

from kit.runtime.audio import RATE_HZ, WINDOW_SAMPLES, Floats


def write_audio(path: Path, wave_t: Floats) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with soundfile.SoundFile(path, "w", RATE_HZ, 1) as file:
            for start in range(0, wave_t.size, WINDOW_SAMPLES):  # the Vorbis encoder overflows its stack on long writes
                file.write(wave_t[start : start + WINDOW_SAMPLES])
    except (soundfile.LibsndfileError, AssertionError) as error:  # the second is soundfile's word for a short write
        raise OSError(errno.ENOSPC, "it could not be written, as on a full disk", str(path)) from error
