"""Choosing what to submit."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from kit.cli import output
from kit.cli.options import Budget, CompetitionName, Data, Json, LeaderboardName, PrecisionName, RunFolders

app = Typer()

EvidenceName = Annotated[
    Literal["soundscapes", "out-of-fold", "mixed"] | None, Option("--evidence", help="Default: the first that serves.")
]
Compared = Annotated[str, Argument(help="A run, a plan, a submitted build, a submission's tag, or a CSV.")]


@app.command(epilog="Example: birdclef plan runs/a runs/b --data birdclef-2024 --out plan.toml")
def plan(
    runs: RunFolders = None,
    data: Data = None,
    out: Annotated[Path | None, Option(help="Default: plan.toml. Its page goes beside it.")] = None,
    budget: Budget = None,
    keep_all: Annotated[bool, Option("--all", help="Keep every run, in a plain mean.")] = False,
    precision: PrecisionName = "auto",
    smoothing: Annotated[
        float | None, Option(min=0, max=0.5, help="Each neighbouring window's share. Default: chosen.")
    ] = None,
    evidence: EvidenceName = None,
    leaderboard: LeaderboardName = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Choose the members, weights and post-processing that fit the limit."""
    from kit.cli.destinations import require_writable
    from kit.cli.settings import load_settings
    from kit.plan.plan import require_plan_or_nothing
    from kit.plan.planner import Wishes
    from kit.plan.report import describe_findings
    from kit.ship.planning import write_best_plan

    settings = load_settings(runs=runs or None, data=data, plan=out, leaderboard=leaderboard, competition=competition)
    candidates, path = settings.run_folders(), settings.plan_path
    require_plan_or_nothing(path)
    require_writable(path)
    folder = settings.data_folder()
    wishes = Wishes(budget or folder.competition.limit_s, keep_all, precision == "auto", smoothing, evidence)
    made, findings, page = write_best_plan(candidates, folder, wishes, path, settings.leaderboard)
    text = f"{describe_findings(made, findings, wishes.budget_s)}\nWrote {path} and {page}"
    output.show(as_json, made.model_dump() | asdict(findings) | {"page": page}, text)


@app.command(epilog="Example: birdclef compare plan.toml runs/a --data birdclef-2024")
def compare(
    first: Compared,
    second: Compared,
    data: Data = None,
    evidence: EvidenceName = None,
    solution: Annotated[Path | None, Option(help="The labels on which to compare two CSV files.")] = None,
    leaderboard: LeaderboardName = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Tell whether two runs, plans or submissions really differ."""
    from kit.cli.compared import compare_named
    from kit.cli.settings import load_settings

    settings = load_settings(data=data, leaderboard=leaderboard, competition=competition)
    result = compare_named([first, second], settings, evidence, solution)
    values = {"evidence": result.evidence, "scores": result.scores, "differ": result.is_clear, "notes": result.notes}
    gap = {"difference": result.gap.value, "low": result.gap.low, "high": result.gap.high}
    output.show(as_json, values | gap, output.describe_difference(first, second, result))


@app.command(epilog="Example: birdclef finals")
def finals(leaderboard: LeaderboardName = None, competition: CompetitionName = None, as_json: Json = False) -> None:
    """Recommend the two final submissions, with their public scores discounted for luck."""
    from kit.cli.settings import load_settings
    from kit.runtime.errors import InputError
    from kit.ship.ledger import Ledger
    from kit.ship.public import rank_for_finals, scored_entries

    settings, ledger = load_settings(leaderboard=leaderboard, competition=competition), Ledger()
    rules = settings.rules()
    if not (entries := scored_entries(ledger, settings.leaderboard, rules.slug)):
        raise InputError(
            f"{ledger.folder}: no submission to {rules.slug} has a score from the {settings.leaderboard} leaderboard. "
            "Submit, or refresh with `birdclef status`."
        )
    standings = rank_for_finals(entries, rules.public_share)
    rows = [output.entry_values(s.entry) | {"discounted": s.discounted, "deviation": s.error} for s in standings]
    output.show(as_json, {"finals": rows[:2], "submissions": rows}, output.describe_finals(standings, len(entries)))
