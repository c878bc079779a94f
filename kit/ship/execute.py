"""Running a build's notebook in a capped process of its own, on inputs laid out as Kaggle mounts them."""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import psutil

from kit.data.documents import write_text
from kit.data.folder import DataFolder
from kit.data.progress import showing_progress
from kit.data.tables import read_table
from kit.plan.machine import start_capped_python
from kit.runtime.errors import KitError
from kit.runtime.files import replacing
from kit.runtime.job import BUDGET_VARIABLE, REPORT_FILE, SUBMISSION_FILE
from kit.runtime.mounts import INPUT_VARIABLE
from kit.ship.build import Build
from kit.ship.notebook import notebook_script

LOG_LINES_SHOWN = 20
POLL_S = 0.02
FILES_DONE = re.compile(rb"(?m)^(\d+) of \d+ files, now")
GRACE_S = 120  # past its budget, before a notebook that has not ended is killed


@dataclass(frozen=True)
class Execution:
    seconds: float
    peak_memory_mb: float
    files: int
    windows: int
    scoring_seconds: float
    unreadable: list[str]
    out_of_time: int
    dropped: list[str] = field(default_factory=list)  # a notebook from before 0.3.0 reports neither of these
    full_window_seconds: float | None = None  # with every member, when some were dropped
    fault: str | None = None  # of the plan's own function


def execute_notebook(
    build: Build, data: DataFolder, audio: Sequence[Path], budget_s: float, out: Path | None
) -> Execution:
    """Run the notebook with `audio` as its test set, and keep its CSV at `out`. It never sees the solution."""
    build.verify()
    with tempfile.TemporaryDirectory(prefix="birdclef-") as scratch:
        input_root, working, log_path = Path(scratch, "input"), Path(scratch, "working"), Path(scratch, "log")
        _mount(input_root, build, data, audio)
        write_text(working / "notebook.py", notebook_script(build.notebook))
        variables = {INPUT_VARIABLE: str(input_root), BUDGET_VARIABLE: str(budget_s), "TMPDIR": scratch}
        started = time.monotonic()
        with log_path.open("wb") as log, log_path.open("rb") as news, showing_progress("Scoring", len(audio)) as report:
            process = start_capped_python(["notebook.py"], variables, cwd=working, stdout=log, stderr=log)
            peak_bytes = _watch(process, started + budget_s + GRACE_S, news, report)
        seconds = time.monotonic() - started
        if process.returncode or not (working / REPORT_FILE).is_file():
            log_text = log_path.read_text(encoding="utf-8", errors="replace")
            raise KitError(f"{build.notebook} failed after {seconds:.0f} s. Its log ends:\n{log_tail(log_text)}")
        if out:
            with replacing(out) as draft:
                shutil.copyfile(working / SUBMISSION_FILE, draft)
        return Execution(seconds, peak_bytes / 2**20, **json.loads((working / REPORT_FILE).read_bytes()))


def log_tail(text: str) -> str:
    return "\n".join(text.splitlines()[-LOG_LINES_SHOWN:])


def _mount(input_root: Path, build: Build, data: DataFolder, audio: Sequence[Path]) -> None:
    competition = build.record.competition
    folder = input_root / "competitions" / competition.slug
    links = {folder / competition.layout.test / path.name: path for path in audio}
    links[input_root / "datasets/local/build"] = build.dataset
    write_text(
        folder / competition.layout.sample, read_table(data.sample_path, ["row_id"]).set_index("row_id").to_csv()
    )
    for link, target in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        try:
            link.symlink_to(target.resolve(), target.is_dir())
        except OSError:  # Windows keeps links for administrators
            (shutil.copytree if target.is_dir() else shutil.copyfile)(target, link)


def _watch(process: psutil.Popen, deadline: float, log: BinaryIO, report: Callable[[int], None]) -> int:
    """Wait for the process, which does not outlive the deadline or an interrupt, and return its peak memory."""
    peak_bytes = 0
    try:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(psutil.NoSuchProcess):
                inner = process.children() if psutil.WINDOWS else []  # a virtual environment's Python only launches it
                peak_bytes = max(peak_bytes, *(each.memory_info().rss for each in (process, *inner)))
            for done in FILES_DONE.findall(log.read()):
                report(int(done))
            time.sleep(POLL_S)
    finally:
        if process.poll() is None:
            process.kill()
            process.wait()
    return peak_bytes
