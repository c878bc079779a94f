"""How many rows each test file has, also when it is damaged or was not reached."""

from collections.abc import Sequence
from concurrent.futures import wait
from functools import partial
from pathlib import Path

from kit.runtime.audio import UnreadableAudio, count_samples, count_windows
from kit.runtime.crew import Crew
from kit.runtime.ensemble import FileScores
from kit.runtime.ogg import is_ogg, lacks_last_page

BELIEVABLE_LENGTH = 10  # times the usual one, for a header that decoding has not confirmed


def claimed_windows(path: Path) -> int | None:
    """None for a file that is plainly damaged."""
    try:
        samples = count_samples(path)
        return None if is_ogg(path) and lacks_last_page(path) else count_windows(samples)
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
