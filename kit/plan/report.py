"""A plan's findings as lines and a table, for the terminal, and as a page."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kit.data.documents import write_text
from kit.data.pages import Section, render_page, render_table
from kit.data.pictures import new_figure
from kit.plan.findings import Findings, RunFinding
from kit.plan.plan import Plan
from kit.plan.resampling import CONFIDENCE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NAMED_POINTS = 12
TITLE = "Ensemble plan"
LEGEND = {
    "AUC alone": "AUC alone is before post-processing.",
    "Public": "Public is the middle of the range that the board's digits allow.",
    "Shrunk": "Shrunk is a run's AUC once the noise is allowed for. A run that fits stays, unless it surely does harm.",
    "Minutes": "Gain and minutes are what a run adds to those above it. The guard drops the last member first.",
}


def legend(table: pd.DataFrame) -> list[str]:
    return [line for column, line in LEGEND.items() if column in table and len(table) > 1]


def summary_lines(plan: Plan, findings: Findings, budget_s: float) -> list[str]:
    lines = [f"Evidence: {plan.evidence}"] if plan.evidence else []
    lines += [f"Post-processing: {plan.describe_post() or 'none; a plain mean'}"]
    if plan.expected_score is not None:
        lines.append(
            f"Expected {'AUC' if plan.threshold is None else 'row F1'} on more such audio: {plan.expected_score:.3f} "
            f"({CONFIDENCE:.0%} interval {plan.expected_low:.3f} to {plan.expected_high:.3f})"
        )
    lines.append(f"Projected time on Kaggle: {(plan.projected_seconds or 0) / 60:.1f} of {budget_s / 60:.4g} min")
    return lines + findings.notes


def decision_lines(findings: Findings) -> list[str]:
    steps: dict[str, list[str]] = {}
    for step, decision in findings.decisions.items():
        steps.setdefault(decision, []).append(step)
    return [f"{(text := ', '.join(names))[0].upper()}{text[1:]}: {decision}" for decision, names in steps.items()]


def run_table(findings: Findings) -> pd.DataFrame:
    def cells(run: RunFinding) -> dict[str, str]:
        gain = run.gain and f"{run.gain.value:+.4f} ±{run.gain.high - run.gain.value:.4f}"
        return {
            "Run": run.run,
            "Weight": f"out: {run.left_out}" if run.left_out else f"{run.share:.0%}",
            "Precision": "" if run.left_out else ", ".join(filter(None, [run.precision, run.models])),
            "AUC alone": "" if run.alone_auc is None else f"{run.alone_auc:.4f}",
            "Public": "" if run.public_score is None else f"{run.public_score:.4f}",
            "Shrunk": "" if run.believed_auc is None else f"{run.believed_auc:.4f}",
            "Gain": gain or "",
            "Minutes": f"{run.added_seconds / 60:.1f}",
        }

    table = pd.DataFrame(map(cells, findings.runs))
    return table.loc[:, (table != "").any()]


def describe_findings(plan: Plan, findings: Findings, budget_s: float) -> str:
    blocks = [
        [render_table(table := run_table(findings)), *legend(table)],
        decision_lines(findings),
        summary_lines(plan, findings, budget_s),
    ]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def write_page(plan: Plan, findings: Findings, budget_s: float, plan_path: Path) -> Path:
    """Beside the plan. It replaces only an earlier page of a plan."""
    names = (plan_path.with_name(f"{plan_path.stem}{'-page' * number}.html") for number in count())
    path = next(path for path in names if not path.exists() or f"<title>{TITLE}</title>".encode() in path.read_bytes())
    write_text(path, plan_page(plan, findings, budget_s))
    return path


def plan_page(plan: Plan, findings: Findings, budget_s: float) -> str:
    sections = [Section("Summary", summary_lines(plan, findings, budget_s))]
    if judged := [run for run in findings.runs if run.total_auc is not None]:
        caption = "On all the evidence, which also chose the members, so the line is a little high."
        sections.append(Section("Score against minutes", [caption], _draw_scores(judged, budget_s)))
    sections.append(Section("Gain and cost of each run", legend(table := run_table(findings)), table=table))
    if findings.decisions:
        sections.append(Section("Decisions", decision_lines(findings)))
    if findings.weakest:
        rows = [(each.species, each.positives, f"{each.auc:.3f}") for each in findings.weakest]
        table = pd.DataFrame(rows, columns=["Species", "Positives", "AUC"])
        sections.append(Section("The weakest species", ["With few positives, an AUC is mostly chance."], table=table))
    return render_page(TITLE, sections)


def _draw_scores(runs: Sequence[RunFinding], budget_s: float) -> Figure:
    axes, members = (figure := new_figure(9, 4)).subplots(), [run for run in runs if not run.left_out]
    minutes, aucs = [run.total_seconds / 60 for run in members], np.array([run.total_auc for run in members])
    axes.plot(minutes, aucs, "o-", label="The plan, member by member")
    for own, marker, label in ((members, "+", "A member alone"), ([r for r in runs if r.left_out], "x", "Left out")):
        if own:
            axes.plot(
                [run.alone_seconds / 60 for run in own], np.array([run.alone_auc for run in own]), marker, label=label
            )
    for run in members[:NAMED_POINTS]:
        point = run.total_seconds / 60, run.total_auc or 0
        axes.annotate("+ " * (run is not members[0]) + Path(run.run).name, point, (4, 6), textcoords="offset points")
    if budget_s < 2 * max(run.total_seconds for run in runs):
        axes.axvline(budget_s / 60, color="grey", linestyle=":", label="Budget")
    axes.margins(0.1)
    axes.set(xlabel="Minutes on Kaggle", ylabel="Macro AUC", xlim=(0, None))
    axes.legend()
    return figure
