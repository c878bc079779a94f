"""What the commands print. Results go to stdout, and everything else to stderr."""

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kit.data.check import FolderReport
    from kit.plan.plan import Plan
    from kit.ship.build import Build
    from kit.ship.dry_run import DryRun
    from kit.ship.ledger import Entry
    from kit.train.run import Run


def show(as_json: bool, values: dict[str, Any], text: str) -> None:
    print(json.dumps(values, default=str) if as_json else text, flush=True)


def describe_folder(report: "FolderReport") -> str:
    counts = report.per_class.values()
    lines = [
        f"{report.classes} classes, with {min(counts)} to {max(counts)} recordings each",
        f"{report.recordings} recordings by {report.authors} named authors; "
        f"{report.usable_recordings} usable, {report.hours:.1f} hours",
        *(f"{name}: {files} files" for name, files in report.soundscapes.items()),
        f"{report.labelled_windows} labelled soundscape windows",
        *report.notes,
        f"{len(report.problems)} problems",
        *(f"  {problem}" for problem in report.problems),
    ]
    return "\n".join(lines)


def describe_run(run: "Run") -> str:
    metrics = run.record.metrics
    aucs = {"on the labelled soundscapes": metrics.soundscape_auc, "out of fold": metrics.out_of_fold_auc}
    lines = [f"Macro AUC {name}: {auc:.4f}" for name, auc in aucs.items() if auc is not None]
    unvalidated = ["No validation score: that takes labelled soundscapes, or --set train.folds=5"]
    return "\n".join([f"Trained {run.folder}", *(lines or unvalidated)])


def describe_plan(plan: "Plan") -> str:
    lines = [f"{member.run}: weight {member.weight:.3g}, {member.precision}" for member in plan.members]
    return "\n".join([*lines, f"Projected time on Kaggle: {(plan.projected_seconds or 0) / 60:.1f} min"])


def describe_build(build: "Build") -> str:
    size_mb = sum(path.stat().st_size for path in build.dataset.rglob("*") if path.is_file()) / 2**20
    return f"Built {build.notebook}, and {build.dataset} ({size_mb:.0f} MB)"


def describe_dry_run(result: "DryRun") -> str:
    lines = [
        f"{result.files} files in {result.seconds:.1f} s, with {result.peak_memory_mb:.0f} MB at the peak",
        *(f"Could not read {name}; its rows were filled" for name in result.unreadable),
        f"Projected time on Kaggle: {result.projected_seconds / 60:.1f} of {result.limit_seconds / 60:g} min, "
        f"taking its CPU to be {result.slowdown:.1f} times as slow as this one",
        f"Failed. {result.failure}" if result.failure else "Passed",
    ]
    return "\n".join(lines)


def describe_entry(entry: "Entry") -> str:
    private = f", private {entry.verdict.private_score}" if entry.verdict.private_score else ""
    return f"Score on the {entry.leaderboard} leaderboard: public {entry.verdict.public_score}{private}"


def entry_values(entry: "Entry") -> dict[str, Any]:
    scores = entry.verdict.model_dump(exclude={"error"})
    return {name: text and float(text) for name, text in scores.items()} | {"tag": entry.tag}
