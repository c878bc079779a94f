"""Planning a campaign: what it will cost and what it can tell, before anything is spent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from kit.data.folder import DataFolder
from kit.plan.cost import TooSlow
from kit.probe.campaign import Campaign, write_campaign
from kit.probe.groups import Groups
from kit.probe.solving import USUAL_ABSENT, rounding_errors, share_scale
from kit.probe.weighing import Method, choose_signs
from kit.runtime.errors import InputError
from kit.ship.build import Build
from kit.ship.dry_run import project_rehearsed
from kit.ship.ledger import Entry, Ledger, on_latest_board
from kit.ship.public import scored_entries

ROOMY_SHARE = 0.85  # of the time limit
USUAL_EXCESS = 0.25  # of an AUC over 0.5, while the build has no score
WIDEST_USEFUL = 0.15  # an interval's reach to either side


@dataclass(frozen=True)
class GroupOutlook:
    name: str
    species: int
    rounding_error: float  # a standard error
    share_error: float  # how far its interval will reach for the unknown share of scored classes
    too_small: bool


@dataclass(frozen=True)
class Outlook:
    submissions: int
    reused: int
    days: int  # with today
    decimals: int
    absent: float
    groups: list[GroupOutlook]


def require_probeable(build: Build, data: DataFolder) -> None:
    build.verify()
    if not (competition := build.record.competition).is_scored_by_auc:
        raise InputError(
            f"{build.folder}: {competition.slug} is scored by {competition.metric}, and only AUC can be probed."
        )
    if not build.record.takes_signs:
        raise InputError(f"{build.folder}: its notebook is from before 0.4.0, and cannot probe. Build it again.")
    if set(data.classes) != set(build.record.classes):
        raise InputError(f"{data.sample_path}: has other classes than {build.folder}. Build for this data.")


def require_room(build: Build, data: DataFolder, ledger: Ledger) -> None:
    """A probe fails where an ordinary submission would drop a member, so it needs more time to spare."""
    seconds, minutes = project_rehearsed(build, data, ledger.state).seconds, build.record.competition.limit_minutes
    if seconds / 60 > ROOMY_SHARE * minutes:
        raise TooSlow(
            f"{build.folder}: would take {seconds / 60:.1f} of {minutes:g} min, and a probe that runs late fails. "
            f"Probe a build that takes at most {ROOMY_SHARE * minutes:.0f} min: "
            f"plan it with --budget {0.8 * minutes:.0f}m."
        )


def plan_campaign(
    build: Build, data: DataFolder, groups: Groups, submissions: int | None, method: Method, out: Path, ledger: Ledger
) -> Campaign:
    signs = choose_signs(list(map(len, groups.values())), submissions, method)
    require_room(build, data, ledger)
    return write_campaign(build, groups, signs, data.root, out, ledger)


def look_ahead(campaign: Campaign, ledger: Ledger, leaderboard: str, absent: float | None) -> Outlook:
    absent = USUAL_ABSENT if absent is None else absent
    competition, record, sizes = campaign.build.record.competition, campaign.record, campaign.sizes
    own = on_latest_board(campaign.entries(ledger), leaderboard)
    reused = sum(any(entry.state != "failed" for entry in spent) for spent in campaign.attempts(own))
    today = [
        e
        for e in ledger.entries()
        if e.competition == competition.slug and e.created.date() == datetime.now(UTC).date()
    ]
    used = min(competition.daily_submissions, sum(entry.is_spent for entry in on_latest_board(today, leaderboard)))
    latest = scored_entries(ledger, leaderboard, competition.slug)[-1:]
    step = latest[0].verdict.score_range()[1] if latest else 10.0**-competition.score_decimals
    excess, groups = _plain_excess(own, record.notebook_sha256), []
    for name, size, error in zip(
        record.groups, sizes, rounding_errors(record.signs, sizes, step).tolist(), strict=True
    ):
        scale = share_scale(size, sum(sizes), absent)
        share_error = excess * (scale.high - scale.low) / 2 / scale.value
        may_vanish = absent**size > 0.05
        groups.append(
            GroupOutlook(name, size, error, share_error, may_vanish or 2 * error + share_error > WIDEST_USEFUL)
        )
    days = math.ceil((used + len(record.signs) - reused) / competition.daily_submissions) * (reused < len(record.signs))
    return Outlook(len(record.signs), reused, days, round(-math.log10(step)), absent, groups)


def _plain_excess(entries: Sequence[Entry], notebook_sha256: str) -> float:
    scored = [entry for entry in entries if entry.notebook_sha256 == notebook_sha256 and entry.state == "scored"]
    return abs(scored[-1].verdict.score_range()[0] - 0.5) if scored else USUAL_EXCESS
