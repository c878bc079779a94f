"""Finding each recording's length, or its damage, before any work depends on it. A sound file is opened once, ever."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kit.data.documents import fingerprint, write_text
from kit.data.progress import track_in_threads
from kit.data.resources import cache_folder, file_stamp, source_hashes
from kit.runtime.audio import RATE_HZ, UnreadableAudio, count_samples, read_blocks
from kit.runtime.ogg import find_broken_page, is_ogg

SOURCES = ("data/screening.py", "runtime/audio.py", "runtime/containers.py", "runtime/ogg.py")


def sound_length(path: Path) -> int:
    """Ogg, the competitions' format, is judged by its pages. Any other is decoded whole."""
    claimed = count_samples(path)
    if is_ogg(path):
        if fault := find_broken_page(path):
            raise UnreadableAudio(path, fault)
        return claimed
    heard = sum(block_t.size for block_t in read_blocks(path))
    return claimed if abs(heard - claimed) < RATE_HZ else heard  # an MP3's header can be a guess


def screen(paths: Sequence[Path], source: Path, by_header: bool = False) -> list[int | UnreadableAudio]:
    """For the files of one table or folder. With `by_header`, nothing is decoded."""
    store = (
        cache_folder() / "lengths" / f"{fingerprint(str(source.absolute()), by_header, source_hashes(*SOURCES))}.json"
    )
    known: dict[str, int] = {}
    with suppress(OSError, ValueError):
        known = json.loads(store.read_bytes())
    keys = list(map(_key, paths))
    found: dict[str, int | UnreadableAudio] = {}

    def examine(key: str) -> None:
        try:
            found[key] = (count_samples if by_header else sound_length)(new[key])
        except UnreadableAudio as error:
            found[key] = error.with_traceback(None)
        except OSError as error:
            found[key] = UnreadableAudio(new[key], str(error.strerror))

    new = {key: path for key, path in zip(keys, paths, strict=True) if key not in known}
    try:
        track_in_threads(examine, list(new), "Checking audio")
    finally:  # also after Ctrl-C. Damage is not kept, since a network drive's may pass.
        if sound := {key: length for key, length in found.copy().items() if isinstance(length, int)}:
            with suppress(OSError):
                write_text(store, json.dumps({key: known[key] for key in keys if key in known} | sound))
    return [known[key] if key in known else found[key] for key in keys]


def _key(path: Path) -> str:
    try:
        return "{}|{}|{}".format(*file_stamp(path))
    except OSError, ValueError:
        return str(path)
