"""What the commands print. Results go to stdout, and everything else to stderr."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kit.data.check import FolderReport
    from kit.plan.comparison import Comparison
    from kit.plan.difference import Difference
    from kit.plan.pseudo_label import Labelling
    from kit.ship.build import Build
    from kit.ship.dry_run import DryRun
    from kit.ship.ledger import Entry
    from kit.ship.public import Standing
    from kit.ship.queue import QueuedRun
    from kit.ship.status import Allowance
    from kit.train.run import Run

PROBLEMS_SHOWN = 50
STANDINGS_SHOWN = 7


def is_first_process() -> bool:
    """Of those that `accelerate launch` starts, only the first speaks."""
    return os.environ.get("LOCAL_RANK", "0") in ("0", "-1")


def show(as_json: bool, values: dict[str, Any], text: str) -> None:
    if is_first_process():
        print(json.dumps(values, default=str) if as_json else text, flush=True)


def describe_folder(report: FolderReport) -> str:
    counts = report.per_class.values()
    lines = [
        f"{report.classes} classes, with {min(counts)} to {max(counts)} recordings each",
        report.describe_groups(),
        f"{report.recordings} recordings by {report.authors} named authors; "
        f"{report.usable_recordings} usable, {report.hours:.1f} hours",
        *(f"{name}: {files} files" for name, files in report.soundscapes.items()),
        f"{report.labelled_windows} labelled soundscape windows",
        *report.notes,
        f"{len(report.problems)} problems"
        + "; --json and --html list them all" * (len(report.problems) > PROBLEMS_SHOWN),
        *(f"  {problem}" for problem in report.problems[:PROBLEMS_SHOWN]),
    ]
    return "\n".join(lines)


def describe_run(run: Run) -> str:
    metrics = run.record.metrics
    scores = {
        "Macro AUC on the labelled soundscapes": metrics.soundscape_auc,
        "Macro AUC out of fold": metrics.out_of_fold_auc,
        "Accuracy out of fold": metrics.out_of_fold_accuracy,
        "Accuracy of the call detector": metrics.detector_accuracy,
        "Macro AUC after the trees": metrics.rescored_auc,
        **{f"Row F1 on the labelled soundscapes, with the {rung.name}": rung.f1 for rung in metrics.ladder},
    }
    lines = [f"{name}: {score:.4f}" for name, score in scores.items() if score is not None]
    unvalidated = ["No validation score: that takes labelled soundscapes that it did not hear, or --set train.folds=5"]
    return "\n".join([f"Trained {run.folder}", *(lines or unvalidated)])


def describe_import(run: Run, classes: int) -> str:
    auc = run.record.metrics.soundscape_auc
    score = "" if auc is None else f"\nMacro AUC of those on the labelled soundscapes: {auc:.4f}"
    return f"Imported {run.folder}, which covers {len(run.record.classes)} of the {classes} classes{score}"


def describe_labels(labelled: Labelling) -> str:
    recordings = f", and {labelled.recordings} recordings" * bool(labelled.recordings)
    lines = [
        f"Labelled {labelled.soundscapes} soundscapes{recordings}, for {labelled.classes} classes",
        f"{labelled.confident_windows} of the soundscapes' {labelled.windows} windows have a score above 0.5",
        f"Train on them with --set pseudo.labels={labelled.labels}",
    ]
    return "\n".join(lines)


def describe_comparison(comparison: Comparison) -> str:
    width = max(len(name) for name in ("Case", *(case.name for case in comparison.cases)))
    lines = [
        f"Metric: {comparison.metric}. Seeds: {len(comparison.cases[0].scores)}.",
        f"{'Case':{width}}    Mean  Spread",
    ]
    for case in comparison.cases:
        spread = "" if case.spread is None else f"{case.spread:.4f}"
        noise = ", within noise" if case.within_noise and comparison.noise is not None else ""
        gap = f"-{case.below_best:.4f}{noise}" if case.below_best else "best"
        lines.append(f"{case.name:{width}}  {case.mean:.4f}  {spread:6}  {gap}")
    if comparison.noise is None:
        return "\n".join([*lines, "It takes two seeds and two cases to tell a difference from noise."])
    return "\n".join([*lines, f"Means that differ by up to {comparison.noise:.4f} are within the seeds' noise."])


def describe_difference(first: str, second: str, result: Difference) -> str:
    gap, better = result.gap, first if result.gap.value > 0 else second
    lines = [
        f"Evidence: {result.evidence}",
        *(f"{score:.4f}  {name}" for name, score in zip((first, second), result.scores, strict=True)),
        f"Difference: {gap.value:+.4f} (95% interval {gap.low:+.4f} to {gap.high:+.4f})",
        f"{better} is better, beyond the noise." if result.is_clear else "They cannot be told apart.",
    ]
    return "\n".join(lines + result.notes)


def describe_finals(standings: Sequence[Standing], scored: int) -> str:
    lines = [f"Scored submissions: {scored}. Select on the competition's Submissions page:"]
    for place, each in enumerate(standings[:STANDINGS_SHOWN]):
        lines += ["The next best:"] * (place == 2)
        score = f"public {each.entry.verdict.public_score}, discounted {each.discounted:.3f} ±{each.error:.3f}"
        lines += [f"  {each.entry.tag}  {score}", f"      {describe_members(each.entry)}"]
    return "\n".join(lines)


def describe_queue(queued: Sequence[QueuedRun], remaining: int) -> str:
    lines = [f"{q.run.folder}: {describe_outcome(q.entry) if q.entry else q.fault or 'waiting'}" for q in queued]
    return "\n".join([*lines, describe_remaining(remaining) or "None is waiting. `birdclef plan` uses these scores."])


def describe_remaining(remaining: int) -> str:
    from kit.ship.status import describe_reset

    return f"{remaining} to go. {describe_reset()} Repeat the command then." if remaining else ""


def describe_build(build: Build) -> str:
    size_mb = sum(path.stat().st_size for path in build.dataset.rglob("*") if path.is_file()) / 2**20
    return f"Built {build.notebook}, and {build.dataset} ({size_mb:.0f} MB)"


def describe_dry_run(result: DryRun) -> str:
    lines = [
        f"{result.files} files in {result.seconds:.1f} s, with {result.peak_memory_mb:.0f} MB at the peak",
        *(f"Could not score {name} in full" for name in result.unreadable),
        *(f"Dropped {what}" for what in result.dropped),
        f"Projected time on Kaggle: {result.projected_seconds / 60:.1f} of {result.limit_seconds / 60:g} min, "
        f"with its CPU {result.basis}",
        f"Failed. {result.failure}" if result.failure else "Passed",
    ]
    return "\n".join(lines)


def describe_entry(entry: Entry) -> str:
    if entry.state == "pending":
        return f"Submitted as {entry.tag}. `birdclef status` shows its score when it has one."
    return f"Score on the {entry.leaderboard} leaderboard: {describe_outcome(entry)}"


def describe_outcome(entry: Entry) -> str:
    verdict = entry.verdict
    if entry.state == "scored":
        return f"public {verdict.public_score}" + (
            f", private {verdict.private_score}" if verdict.private_score else ""
        )
    return {"failed": f"failed: {verdict.error}", "sending": "not confirmed"}.get(entry.state, entry.state)


def describe_members(entry: Entry) -> str:
    shares: dict[str, float] = defaultdict(float)
    for member in entry.members:
        traits = ["int8" if member.original else "f32", member.shifted and "shifted", member.trees and "rescored"]
        name = f"{member.run} ({', '.join(trait for trait in traits if trait)})"
        shares[name] += member.weight / sum(member.weight for member in entry.members)
    members = ", ".join(f"{share:.0%} {name}" for name, share in shares.items())
    return "; ".join(filter(None, [entry.probe_of and "a probe", members, entry.describe_post()]))


def describe_ledger(entries: Sequence[Entry], allowances: Sequence[Allowance]) -> str:
    lines = []
    for entry in entries:
        lines.append(f"{entry.created:%Y-%m-%d %H:%M} UTC  {entry.leaderboard}  {entry.tag}  {describe_outcome(entry)}")
        lines.append(f"    {describe_members(entry)}")
    lines = lines or ["No submissions have been made from this folder."]
    for allowance in allowances:
        left = allowance.error or f"{allowance.submissions_left} submissions left today"
        lines.append(f"{allowance.competition} on the {allowance.leaderboard} leaderboard: {left}")
    return "\n".join(lines)


def entry_values(entry: Entry) -> dict[str, Any]:
    scores = {name: text and float(text) for name, text in entry.verdict.model_dump(exclude={"error"}).items()}
    details = entry.model_dump(
        mode="json", include={"tag", "state", "created", "leaderboard", "competition", "members", "smoothing"}
    )
    details["probe"] = bool(entry.probe_of)
    return scores | details | entry.post_settings() | ({"error": entry.verdict.error} if entry.verdict.error else {})
