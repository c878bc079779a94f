"""Submitting runs one by one, across days. The ledger says which are done, so the queue itself keeps no list."""

import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from kit.data.folder import DataFolder
from kit.plan.belief import SEED_SEPARATION, seem_broken, separation
from kit.plan.cost import TooSlow
from kit.plan.plan import read_plan, write_plan
from kit.plan.planner import Wishes, make_plan
from kit.plan.post import Post
from kit.plan.steps import PUBLISHED_SMOOTHING
from kit.runtime.errors import InputError, KitError
from kit.ship.builder import make_build
from kit.ship.leaderboard import Leaderboard
from kit.ship.ledger import Entry, Ledger
from kit.ship.public import lone_run
from kit.ship.status import Pacing, refresh
from kit.ship.submit import NoScore, submit
from kit.train.run import Run, comparable_aucs, open_runs, require_classes

log = logging.getLogger(__name__)

BUDGET_SHARE = 0.85  # so that no run stops the queue by just failing its dry run
NEAR_CHANCE = "skipped, since its validation is far below the others'. To submit it all the same, queue it alone."


@dataclass(frozen=True)
class QueuedRun:
    run: Run
    entry: Entry | None = None
    fault: str | None = None


def work_queue(
    folders: Sequence[Path], data: DataFolder, board: Leaderboard, ledger: Ledger, pacing: Pacing, int8: bool
) -> list[QueuedRun]:
    """Submit what the allowance permits, and return every run's state."""
    runs = in_turns(open_runs(folders))
    faults = dict.fromkeys(_near_chance(runs), NEAR_CHANCE)
    if not data.competition.is_scored_by_auc:
        raise InputError(f"{data.competition.slug}: `plan` can use public scores only under macro AUC. Use `submit`.")
    for run in runs:
        require_classes([run], data.classes)

    def sent() -> dict[str | None, Entry]:
        wanted = (board.name, board.account, data.competition.slug, Post(smoothing=PUBLISHED_SMOOTHING).post_settings())
        own = (e for e in ledger.entries() if (e.leaderboard, e.account, e.competition, e.post_settings()) == wanted)
        entries = (refresh(entry, board, ledger) for entry in own if lone_run(entry))
        return {lone_run(entry): entry for entry in entries if entry.is_spent}

    settled = sent().keys() | faults.keys()
    for run in pacing.each(list({run.id: run for run in runs if run.id not in settled}.values()), board):
        log.info("Submitting %s", run.folder)
        try:
            _submit_alone(run, data, board, ledger, folder := ledger.state / "queue" / run.id, int8)
        except TooSlow as error:
            faults[run.id] = str(error)
        except NoScore as error:
            raise KitError(f"{error.cause}\nRepeat the command to go on with the other runs.") from error
        shutil.rmtree(folder, ignore_errors=True)
    done = sent()
    return [QueuedRun(run, done.get(run.id), None if run.id in done else faults.get(run.id)) for run in runs]


def in_turns(runs: Sequence[Run]) -> list[Run]:
    """A seed of each setting before a second of any, so that the scores so far always compare the settings."""
    seen, turns = Counter[str](), []
    for run in runs:
        turns.append(seen[run.setting])
        seen[run.setting] += 1
    return [runs[index] for index in sorted(range(len(runs)), key=turns.__getitem__)]


def _near_chance(runs: Sequence[Run]) -> list[str]:
    """The ids of those that validation already shows to be broken."""
    if None in (aucs := comparable_aucs(runs)):
        return []
    return list(compress((run.id for run in runs), seem_broken(separation(np.array(aucs)), SEED_SEPARATION)))


def _submit_alone(run: Run, data: DataFolder, board: Leaderboard, ledger: Ledger, folder: Path, int8: bool) -> None:
    """The plan stays until the run is sent, so that a stopped command goes on with the same notebook."""
    plan_path = folder / "plan.toml"
    if not (plan_path.is_file() and read_plan(plan_path).members[0].run.is_dir()):
        wishes = Wishes(BUDGET_SHARE * data.competition.limit_s, int8=int8, judged=False)
        write_plan(make_plan([run.folder], data, wishes).plan, plan_path)
    submit(make_build(plan_path, data, folder / "build", board.name == "kaggle"), data, board, ledger, wait=False)
