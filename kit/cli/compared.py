"""Telling what the two names given to `compare` stand for."""

from collections.abc import Sequence
from pathlib import Path

from kit.cli.settings import Settings
from kit.plan.difference import Difference, compare_ensembles, compare_tables
from kit.plan.evidence import EvidenceKind
from kit.runtime.errors import InputError
from kit.runtime.files import reachable
from kit.ship.build import is_build, open_build
from kit.ship.ledger import Entry, Ledger
from kit.ship.public import public_difference, scored_entries

KINDS = {"ensemble": "a run or a plan", "table": "a CSV", "submission": "a submission"}


def compare_named(
    names: Sequence[str], settings: Settings, evidence: EvidenceKind | None, solution: Path | None
) -> Difference:
    paths, (kind, other) = list(map(Path, names)), map(_kind_of, names)
    if kind != other:
        raise InputError(f"{names[0]} is {KINDS[kind]}, but {names[1]} is {KINDS[other]}. Compare two of a kind.")
    if (kind == "table") != bool(solution):
        raise InputError(f"{names[0]}: is {KINDS[kind]}. Give --solution with two CSV files, and only with those.")
    if solution and not (rules := settings.rules()).is_scored_by_auc:
        raise InputError(f"{solution}: tables are compared by AUC, and {rules.slug} has none. Use `birdclef score`.")
    if solution:
        return compare_tables(paths, solution)
    if kind == "ensemble":
        return compare_ensembles(paths, settings.data_folder(), evidence)
    first, second = (_scored_entry(name, settings) for name in names)
    if first.board != second.board:
        raise InputError(f"{names[0]} and {names[1]} were scored on different leaderboards. Compare two from one.")
    gap = public_difference(first, second, scored_entries(Ledger(), first.leaderboard, first.competition))
    scores = first.verdict.score_range()[0], second.verdict.score_range()[0]
    return Difference(f"the public scores of the {first.leaderboard} leaderboard", scores, gap)


def _kind_of(name: str) -> str:
    if is_build(path := Path(name)) or any(entry.tag == name for entry in Ledger().entries()):
        return "submission"
    if not reachable(path).exists():
        raise InputError(f"{name}: no such file or folder, and no tag that `birdclef status` lists. Check the name.")
    return "table" if path.suffix.lower() == ".csv" else "ensemble"


def _scored_entry(name: str, settings: Settings) -> Entry:
    """A build's latest, on the chosen leaderboard if it has one there."""
    notebook = open_build(Path(name)).notebook_sha256 if is_build(Path(name)) else None
    own = [e for e in Ledger().entries() if e.state == "scored" and (e.tag == name or e.notebook_sha256 == notebook)]
    if own and own[-1].probe_of:
        raise InputError(f"{name}: is a probe, whose score is no model's. Read it with `birdclef probe report`.")
    if not own:
        raise InputError(f"{name}: has no score in the ledger. Submit it, run `birdclef status`, or compare its plan.")
    return max(reversed(own), key=lambda entry: entry.leaderboard == settings.leaderboard)
