"""The time guard. It gives up members before files, and the least valuable first."""

import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Lock

from kit.runtime.crew import Crew, Stopped
from kit.runtime.ensemble import DECODING, FileScores, Member, score_file
from kit.runtime.lengths import Lengths

MEMORY_FILES = 3  # about how many the pace is averaged over
CLEARLY_CHEAPER = 0.8  # of a member's cost; so that noise in the timing never puts a worse member in its place
PROGRESS_FILES = 50


class Pace:
    """The seconds of one thread that each part of the work now takes for a window."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self.costs: dict[Hashable, float] = {}

    def learn(self, file: FileScores, usual_windows: float) -> None:
        """Parts that did not run are taken to have slowed down as much as those that did."""
        measured: dict[Hashable, float] = defaultdict(float)
        for part, seconds in file.timings:
            measured[part] += seconds / file.windows
        costs = measured | self.costs
        change = sum(measured.values()) / sum(costs[part] for part in measured)
        rate = file.windows / (file.windows + MEMORY_FILES * usual_windows)
        self.costs = {part: cost + rate * (measured.get(part, change * cost) - cost) for part, cost in costs.items()}

    def cost(self, numbers: Collection[int]) -> float:
        """Of these members together. What has not been measured counts as free, so that it gets measured."""
        parts = {DECODING, *numbers, *(self.members[number].front_end for number in numbers)}
        return sum(self.costs.get(part, 0.0) for part in parts)

    def affordable(self, wanted: Sequence[int], seconds: float) -> list[int]:
        """As many of `wanted`, best first, as fit `seconds` for a window. If none does, one that comes close."""
        chosen: list[int] = []
        passed_over = None
        for number in wanted:
            if passed_over is None or self.cost([number]) < CLEARLY_CHEAPER * self.cost([passed_over]):
                if self.cost([*chosen, number]) <= seconds:
                    chosen.append(number)
                else:
                    passed_over = number
        return chosen or [wanted[0] if passed_over is None else passed_over]


class Guard:
    """Scores files until the crew's deadline. `members` come in the order of their value."""

    def __init__(self, crew: Crew, members: Sequence[Member], lengths: Lengths) -> None:
        self.crew, self.members, self.lengths = crew, members, lengths
        self.files = {path: FileScores(path) for path in lengths.paths}
        self.pace, self.lock = Pace(members), Lock()
        self.waiting: dict[Path, int] = {}  # the windows of the files that this pass has not finished
        self.waiting_windows = 0
        self.mishaps: list[Path] = []  # files that failed in a way that another run might not

    def score(self) -> list[FileScores]:
        """A file gets the members that all the waiting files could get. Time to spare goes to further passes."""
        while (paths := self.incomplete()) and time.monotonic() < self.crew.deadline:
            self.waiting = {path: self.lengths.rows(self.files[path]) for path in paths}
            self.waiting_windows = sum(self.waiting.values())
            for done, file in enumerate(self.crew.conduct(self._add_members, paths), 1):
                if file and file.error:
                    print(file.error, flush=True)
                elif file and done % PROGRESS_FILES == 0:
                    print(f"{done} of {len(paths)} files, now with {len(file.scores)} members", flush=True)
        return list(self.files.values())

    def incomplete(self) -> list[Path]:
        return [path for path, file in self.files.items() if len(file.scores) < len(self.members) and not file.error]

    def _add_members(self, path: Path) -> FileScores | None:
        """None when the time has run out."""
        file = self.files[path]
        try:
            self.crew.check_in()
            self.lengths.await_header(path)
            with self.lock:
                seconds = (self.crew.deadline - time.monotonic()) * self.crew.size / self.waiting_windows
                chosen = self.pace.affordable([n for n in range(len(self.members)) if n not in file.scores], seconds)
            added = score_file(self.crew, {number: self.members[number] for number in chosen}, path)
        except Stopped:
            return None
        except Exception as error:  # whatever one file does, a hang included, must not cost the submission
            self.mishaps.append(path)
            added = FileScores(path, error=f"{path}: could not be scored ({type(error).__name__}: {error}).")
        with self.lock:
            if added.scores:
                self.pace.learn(added, self.waiting_windows / len(self.waiting))
            self.waiting_windows -= self.waiting.pop(path)
            self.files[path] = replace(file, scores=file.scores | added.scores, error=added.error)
        return self.files[path]
