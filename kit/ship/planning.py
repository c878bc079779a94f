"""Planning with the ledger's public scores, from runs to the plan's file and its page."""

from collections.abc import Sequence
from pathlib import Path

from kit.data.folder import DataFolder
from kit.plan.findings import Findings, examine
from kit.plan.plan import Plan, write_plan
from kit.plan.planner import Wishes, make_plan
from kit.plan.report import write_page
from kit.ship.ledger import Ledger
from kit.ship.public import lone_scores, scored_entries


def write_best_plan(
    runs: Sequence[Path], data: DataFolder, wishes: Wishes, path: Path, leaderboard: str
) -> tuple[Plan, Findings, Path]:
    planned = make_plan(runs, data, wishes, lone_scores(scored_entries(Ledger(), leaderboard, data.competition.slug)))
    write_plan(planned.plan, path)
    return planned.plan, (findings := examine(planned)), write_page(planned.plan, findings, wishes.budget_s, path)
