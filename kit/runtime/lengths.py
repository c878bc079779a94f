"""How many rows each test file has, also when it is damaged or was not reached."""

from collections.abc import Sequence
from concurrent.futures import wait
from functools import partial
from pathlib import Path

from kit.runtime.audio import UnreadableAudio, count_samples, count_windows
from kit.runtime.crew import Crew
from kit.runtime.ensemble import FileScores

OGG_PAGE_BYTES = 1 << 16  # at most
OGG_HEADER_BYTES = 27
OGG_LAST_PAGE = 4
BELIEVABLE_LENGTH = 10  # times the usual one, for a header that decoding has not confirmed


def is_ogg(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"OggS"


def is_cut_off(path: Path) -> bool:
    """Whether an Ogg file lacks its closing page. libsndfile reads such a file as a whole, shorter one."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - OGG_PAGE_BYTES))
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < OGG_HEADER_BYTES or not page[5] & OGG_LAST_PAGE:
        return True
    body = OGG_HEADER_BYTES + page[OGG_HEADER_BYTES - 1]
    return len(page) < body + sum(page[OGG_HEADER_BYTES:body])


def claimed_windows(path: Path) -> int | None:
    """None for a file that is plainly damaged."""
    try:
        samples = count_samples(path)
        return None if is_ogg(path) and is_cut_off(path) else count_windows(samples)
    except UnreadableAudio:
        return None


class Lengths:
    """The crew reads the headers, because that too can hang. It goes on after `wait_s`."""

    def __init__(self, crew: Crew, paths: Sequence[Path], usual_windows: int, wait_s: float) -> None:
        self.crew, self.paths, self.usual_windows = crew, paths, usual_windows
        self.headers = {path: crew.start(partial(claimed_windows, path)) for path in paths}
        wait(self.headers.values(), wait_s)

    def await_header(self, path: Path) -> None:
        self.crew.finish(self.headers[path])

    def rows(self, file: FileScores) -> int:
        """The header's number, unless the file is damaged or decoding gave another. Then the usual one."""
        header = self.headers[file.path]
        claimed = header.result() if header.done() and not header.exception() else None
        if claimed and (claimed == file.windows if file.scores else claimed <= BELIEVABLE_LENGTH * self.usual_windows):
            return claimed
        return self.usual_windows
