"""What a campaign's scores say of each group, and how two campaigns differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kit.plan.resampling import Interval
from kit.probe.campaign import Campaign
from kit.probe.solving import (
    USUAL_ABSENT,
    Reading,
    contribution_bounds,
    estimate_contributions,
    scaled,
    share_scale,
    suspects,
)
from kit.runtime.errors import InputError, KitError
from kit.ship.leaderboard import Part
from kit.ship.ledger import Entry, Ledger, on_latest_board

UNMEASURED = "not measured yet"
SILENT = "absent or no signal"


@dataclass(frozen=True)
class GroupResult:
    name: str
    species: int
    contribution: Interval  # with hard bounds
    auc: Interval
    note: str | None


@dataclass(frozen=True)
class Results:
    board: tuple[str, ...] | None
    part: Part
    scored: int
    reuses_plain: bool
    submissions: int
    decimals: int | None
    absent: float
    recombined: float | None  # the plain score that the groups add up to, once all are measured
    groups: list[GroupResult]


@dataclass(frozen=True)
class GroupChange:
    name: str
    species: int
    before: Interval
    after: Interval
    change: Interval
    ratio: float | None  # of the AUCs' excess over 0.5, which the share of scored classes does not touch
    verdict: str


def read_results(
    campaign: Campaign, ledger: Ledger, leaderboard: str | None, part: Part, absent: float | None
) -> Results:
    """Of one board: that of the latest probe, unless one is named."""
    absent = USUAL_ABSENT if absent is None else absent
    record, entries = campaign.record, [e for e in campaign.entries(ledger) if e.state == "scored"]
    entries = on_latest_board(sorted(entries, key=lambda entry: bool(entry.probe_of)), leaderboard)
    if entries and not (entries := [entry for entry in entries if entry.verdict.score(part)]):
        raise InputError(f"{campaign.folder}: the ledger has no private scores for it. Leave out --private.")

    readings = [Reading(campaign.signs_of(entry), *entry.verdict.score_range(part)) for entry in entries]
    if (groups := solve_groups(readings, dict(zip(record.groups, campaign.sizes, strict=True)), absent)) is None:
        raise KitError(_describe_contradiction(campaign, entries, readings))
    is_whole = all(group.note != UNMEASURED for group in groups)
    return Results(
        board=entries[-1].board if entries else None,
        part=part,
        scored=sum(map(bool, campaign.attempts(entries))),
        reuses_plain=any(not entry.probe_of for entry in entries),
        submissions=len(record.notebooks),
        decimals=round(-np.log10(max(reading.step for reading in readings))) if readings else None,
        absent=absent,
        recombined=0.5 + sum(group.contribution.value for group in groups) if is_whole else None,
        groups=groups,
    )


def solve_groups(readings: Sequence[Reading], sizes: dict[str, int], absent: float) -> list[GroupResult] | None:
    """None if the readings contradict each other."""
    if (bounds_g2 := contribution_bounds(readings, len(sizes))) is None:
        return None
    distinct = list({(*reading.signs, reading.step): reading for reading in readings}.values())
    values_g, measured = estimate_contributions(distinct, list(sizes.values()))
    groups = []
    for (name, size), value, (low, high), is_measured in zip(
        sizes.items(), values_g, bounds_g2.tolist(), measured, strict=True
    ):
        contribution = Interval(float(np.clip(value, low, high)), low, high)
        auc = scaled(contribution, share_scale(size, sum(sizes.values()), absent), 0.5, (0, 1))
        note = UNMEASURED if not is_measured else SILENT if low <= 0 <= high else None
        groups.append(GroupResult(name, size, contribution, auc, note))
    return groups


def _describe_contradiction(campaign: Campaign, entries: Sequence[Entry], readings: Sequence[Reading]) -> str:
    tags = [entries[index].tag for index in suspects(readings, len(campaign.sizes))]
    which = (
        f"Without {'any one of ' * (len(tags) > 1)}{', '.join(tags)}, the rest agree." if tags else "Several are off."
    )
    return (
        f"{campaign.folder}: its scores contradict each other, so no AUCs follow from them. {which} Either the guard "
        "cut the plain submission short, or the board rounds its scores, was scored anew, or does not use macro AUC."
    )


def compare_results(campaigns: Sequence[Campaign], before: Results, after: Results) -> list[GroupChange]:
    """Both builds meet the same scored classes, so the sign of a change does not depend on which they are."""
    first, second = ({frozenset(own): name for name, own in each.record.groups.items()} for each in campaigns)
    if first.keys() != second.keys():
        raise InputError(f"{campaigns[1].folder}: has other groups than {campaigns[0].folder}. Plan both from one CSV.")
    if before.board and after.board and before.board != after.board:
        raise InputError(f"{campaigns[1].folder}: was scored on another leaderboard. Name one with --leaderboard.")
    later, changes = {group.name: group for group in after.groups}, []
    for classes, old in zip(first, before.groups, strict=True):
        was, now = old.contribution, (new := later[second[classes]]).contribution
        gap = Interval(now.value - was.value, now.low - was.high, now.high - was.low)
        change = scaled(gap, share_scale(old.species, sum(campaigns[0].sizes), before.absent), 0, (-1, 1))
        verdict = "better" if gap.low > 0 else "worse" if gap.high < 0 else "cannot tell"
        verdict = UNMEASURED if UNMEASURED in (old.note, new.note) else verdict
        ratio = now.value / was.value if old.note is None and new.note != UNMEASURED else None
        changes.append(GroupChange(old.name, old.species, old.auc, new.auc, change, ratio, verdict))
    return changes
