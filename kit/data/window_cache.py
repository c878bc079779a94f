"""What models say of each window of a file, computed once. A job that is stopped goes on where it was."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from kit.data.documents import fingerprint
from kit.data.progress import track
from kit.data.resources import cache_folder, file_stamp, runtime_hashes
from kit.data.staging import exclusively
from kit.runtime.audio import Floats
from kit.runtime.ensemble import FileScores, Member, score_files
from kit.runtime.files import replacing

log = logging.getLogger(__name__)


def cached_windows(
    key: object,
    paths: Sequence[Path],
    members: Callable[[], Sequence[Member]],
    reduce: Callable[[FileScores], Floats],
    description: str,
) -> dict[Path, Path]:
    """For each readable file, a .npy file of half floats. `key` stands for the members and for `reduce`."""
    folder = cache_folder() / "windows" / fingerprint(key, runtime_hashes())
    stored = {path: folder / f"{fingerprint(file_stamp(path))}.npy" for path in paths if path.is_file()}
    with exclusively(f"scoring windows for {folder.name}"):
        if missing := [path for path, kept in stored.items() if not kept.is_file()]:
            log.info("%s: %d of %d files to go", description, len(missing), len(stored))
            for file in track(score_files(missing, members()), description, len(missing)):
                if file.error:
                    log.warning("Skipping %s", file.error)
                    del stored[file.path]
                else:
                    with replacing(stored[file.path]) as draft, draft.open("wb") as target:
                        np.save(target, reduce(file).astype(np.float16))
    return stored
