"""A campaign's outlook, results and changes as text, and its results as a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kit.data.pages import render_table
from kit.data.pictures import new_figure
from kit.plan.resampling import CONFIDENCE, Interval
from kit.probe.outlook import Outlook
from kit.probe.results import UNMEASURED, GroupChange, Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


SMALL_ADVICE = (
    "A group that is too small gets a wide interval for its AUC, so merge it with another. Its contribution is still "
    "measured, which is all that `probe compare` needs."
)


def describe_outlook(outlook: Outlook) -> str:
    rows = [
        (
            g.name,
            g.species,
            f"±{g.rounding_error:.4f}",
            f"±{g.share_error:.3f}",
            "too small to learn about" * g.too_small,
        )
        for g in outlook.groups
    ]
    lines = [
        render_table(pd.DataFrame(rows, columns=["Group", "Species", "Rounding", "Unscored classes", ""])),
        "",
        f"Rounding is the standard error of an AUC at {outlook.decimals} decimals, and more submissions lower it. They "
        f"do not lower the other, which allows for up to {outlook.absent:.0%} of the classes being unscored.",
        *[SMALL_ADVICE] * any(group.too_small for group in outlook.groups),
        f"Submissions: {outlook.submissions}, of which the ledger has {outlook.reused}. Days: {outlook.days}.",
    ]
    return "\n".join(lines)


def describe_results(results: Results) -> str:
    rows = [
        (
            group.name,
            group.species,
            "?" if group.note == UNMEASURED else f"{group.auc.value:.3f}",
            _span(group.auc),
            "?" if group.note == UNMEASURED else f"{group.contribution.value:+.4f}",
            f"{group.contribution.low:+.4f} to {group.contribution.high:+.4f}",
            group.note or "",
        )
        for group in results.groups
    ]
    columns = ["Group", "Species", "AUC", f"{CONFIDENCE:.0%} interval", "Contribution", "Hard bounds", ""]
    progress = f"{results.scored} of {results.submissions} submissions are scored"
    if results.board:
        progress += f" on the {results.board[0]} leaderboard, to {results.decimals} decimals"
    total = [] if results.recombined is None else [f"0.5 and the contributions add up to {results.recombined:.4f}."]
    return "\n".join(
        [render_table(pd.DataFrame(rows, columns=columns)), "", f"{progress}.", *total, assumption(results)]
    )


def assumption(results: Results) -> str:
    unscored = f"up to {results.absent:.0%} of the classes are unscored, with the same chance in every group"
    return (
        f"The AUCs are the {results.part} part's. Their intervals assume that "
        f"{unscored if results.absent else 'every class is scored'}; the hard bounds assume nothing of that."
        + " Both assume that the guard did not cut the build's own submission short."
        * results.reuses_plain
    )


def describe_changes(changes: Sequence[GroupChange], results: Results) -> str:
    def figures(change: GroupChange) -> list[str]:
        values = [f"{change.before.value:.3f}", f"{change.after.value:.3f}", f"{change.change.value:+.3f}"]
        return ["?"] * 3 if change.verdict == UNMEASURED else values

    rows = [(c.name, c.species, *figures(c), _span(c.change, "+"), c.verdict) for c in changes]
    columns = ["Group", "Species", "Before", "After", "Change", f"{CONFIDENCE:.0%} interval", ""]
    return "\n".join([render_table(pd.DataFrame(rows, columns=columns)), "", assumption(results)])


def _span(interval: Interval, sign: str = "") -> str:
    return f"{interval.low:{sign}.3f} to {interval.high:{sign}.3f}"


def result_values(results: Results) -> dict[str, Any]:
    groups = [
        {"name": group.name, "species": group.species, "note": group.note}
        | {"auc": group.auc.value, "low": group.auc.low, "high": group.auc.high}
        | {"contribution": group.contribution.value, "bounds": [group.contribution.low, group.contribution.high]}
        for group in results.groups
    ]
    return asdict(results) | {"groups": groups, "assumption": assumption(results)}


def change_values(change: GroupChange) -> dict[str, Any]:
    values = {"before": change.before.value, "after": change.after.value, "change": change.change.value}
    return asdict(change) | values | {"low": change.change.low, "high": change.change.high}


def draw_results(results: Results) -> Figure:
    names = [_label(group.name, group.species, group.note) for group in results.groups]
    return _draw(results, names, {"AUC": [group.auc for group in results.groups]})


def draw_changes(changes: Sequence[GroupChange], results: Results) -> Figure:
    return _draw(
        results,
        [_label(c.name, c.species, c.verdict) for c in changes],
        {"Before": [c.before for c in changes], "After": [c.after for c in changes]},
    )


def _label(name: str, species: int, note: str | None) -> str:
    return f"{name} ({species} species{f'; {note}' if note else ''})"


def _draw(results: Results, names: Sequence[str], series: Mapping[str, Sequence[Interval]]) -> Figure:
    axes, places = (figure := new_figure(7, 1.5 + 0.35 * len(names))).subplots(), np.arange(len(names))
    for number, (label, aucs) in enumerate(series.items()):
        value, low, high = np.transpose([(auc.value, auc.low, auc.high) for auc in aucs])
        offset = 0.25 * (number - (len(series) - 1) / 2)
        axes.errorbar(value, places + offset, xerr=[value - low, high - value], fmt="o", capsize=3, label=label)
    axes.axvline(0.5, color="grey", linestyle=":")
    axes.set_yticks(places, names)
    axes.set(
        xlabel=f"AUC on the {results.part} part, with its {CONFIDENCE:.0%} interval", ylim=(len(names) - 0.5, -0.5)
    )
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=len(series))
    return figure
