"""Probing groups of species through the leaderboard."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option, Typer

from kit.cli import output
from kit.cli.options import AcrossDays, BuildFolder, CompetitionName, Data, Json, KeepFree, LeaderboardName

app = Typer(help="Learn from the leaderboard which groups of species are weak.", no_args_is_help=True)

CAMPAIGN = Path("campaign")
CampaignFolder = Annotated[Path, Argument(metavar="CAMPAIGN")]
Board = Annotated[Literal["kaggle", "local"] | None, Option("--leaderboard", help="Default: the latest probe's.")]
Absent = Annotated[float | None, Option(min=0, max=0.9, help="The largest share of unscored classes. Default: 0.4.")]
Private = Annotated[bool, Option("--private", help="Read the private scores, where the ledger has them.")]
Plot = Annotated[Path | None, Option(help="A PNG, SVG or PDF file.")]


def parse_edges(text: str | None) -> list[float] | None:
    if text and not all(re.fullmatch(r"\s*\d*\.?\d+\s*", edge) for edge in text.split(",")):
        raise BadParameter(f"{text!r} is not a list of numbers. Write it like --edges 20,50,100.")
    return [float(edge) for edge in text.split(",")] if text else None


@app.command(epilog="Example: birdclef probe plan build --data birdclef-2024 --groups n_recordings --submissions 5")
def plan(
    build: BuildFolder = None,
    data: Data = None,
    groups: Annotated[
        str, Option(help="n_recordings, distance, nearby, taxon, validation_auc, or a CSV of species,group.")
    ] = "n_recordings",
    edges: Annotated[str | None, Option(help="Where a number's groups end, such as 20,50,100.")] = None,
    submissions: Annotated[int | None, Option(min=1, help="With the plain one. Default: one for each group.")] = None,
    design: Annotated[Literal["signed", "masks"], Option(help="masks is the 2024 paper's.")] = "signed",
    out: Annotated[Path, Option(help="The campaign's folder.")] = CAMPAIGN,
    absent: Absent = None,
    leaderboard: LeaderboardName = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Freeze a build and design its probes. Spends nothing."""
    from kit.cli.settings import load_settings
    from kit.probe.groups import make_groups
    from kit.probe.outlook import look_ahead, plan_campaign, require_probeable
    from kit.probe.report import describe_outlook
    from kit.ship.ledger import Ledger

    settings = load_settings(build=build, data=data, leaderboard=leaderboard, competition=competition)
    bounds = parse_edges(edges)
    opened = settings.open_build() if build else settings.current_build(wheels=settings.leaderboard == "kaggle")
    require_probeable(opened, folder := settings.data_for(opened))
    divided = make_groups(groups, opened, settings.with_region(folder), bounds, submissions)
    campaign = plan_campaign(opened, folder, divided, submissions, design, out, Ledger())
    outlook = look_ahead(campaign, Ledger(), settings.leaderboard, absent)
    text = f"{describe_outlook(outlook)}\nWrote {out}. Nothing is spent before `birdclef probe run`."
    output.show(as_json, asdict(outlook) | {"campaign": out, "signs": campaign.record.signs}, text)


@app.command(epilog="Example: birdclef probe run campaign --keep-free 1")
def run(
    campaign: CampaignFolder = CAMPAIGN,
    data: Data = None,
    leaderboard: LeaderboardName = None,
    keep_free: KeepFree = 0,
    across_days: AcrossDays = False,
    wait: Annotated[bool, Option(help="Without it, today's probes are all sent before any is scored.")] = True,
    again: Annotated[bool, Option("--again", help="Try a probe that has failed twice.")] = False,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Submit what today's allowance permits. Repeat it on later days."""
    from kit.cli.settings import load_settings, make_pacing
    from kit.probe.campaign import open_campaign
    from kit.probe.running import run_campaign
    from kit.ship.ledger import Ledger

    opened = open_campaign(campaign)
    settings = load_settings(build=opened.build.folder, data=data, leaderboard=leaderboard, competition=competition)
    folder = settings.data_for(settings.open_build())
    pacing = make_pacing(keep_free, across_days, folder.competition)
    progress = run_campaign(opened, folder, settings.board(folder), Ledger(), pacing, wait, again)
    next_step = output.describe_remaining(progress.remaining) or "None is left to send. See `birdclef probe report`."
    output.show(as_json, asdict(progress), f"{progress.scored} scored, {progress.pending} pending. {next_step}")


@app.command(epilog="Example: birdclef probe report campaign")
def report(
    campaign: CampaignFolder = CAMPAIGN,
    leaderboard: Board = None,
    absent: Absent = None,
    private: Private = False,
    plot: Plot = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Give each group's AUC, from the scores so far."""
    from kit.cli.destinations import require_picture
    from kit.data.pictures import save_figure
    from kit.probe.campaign import PLOT_FILES, open_campaign
    from kit.probe.report import describe_results, draw_results, result_values
    from kit.probe.results import read_results
    from kit.ship.ledger import Ledger

    require_picture(plot)
    results = read_results(open_campaign(campaign), Ledger(), leaderboard, "private" if private else "public", absent)
    save_figure(draw_results(results), plot := plot or campaign / PLOT_FILES[results.part])
    output.show(as_json, result_values(results) | {"plot": plot}, f"{describe_results(results)}\nWrote {plot}")


@app.command(epilog="Example: birdclef probe compare campaign-before campaign-after")
def compare(
    before: Annotated[Path, Argument(metavar="BEFORE")],
    after: Annotated[Path, Argument(metavar="AFTER")],
    leaderboard: Board = None,
    absent: Absent = None,
    private: Private = False,
    plot: Plot = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Set two builds' campaigns side by side, group by group."""
    from kit.cli.destinations import require_picture
    from kit.data.pictures import save_figure
    from kit.probe.campaign import open_campaign
    from kit.probe.report import change_values, describe_changes, draw_changes
    from kit.probe.results import compare_results, read_results
    from kit.ship.ledger import Ledger

    require_picture(plot)
    campaigns = open_campaign(before), open_campaign(after)
    old, new = (read_results(c, Ledger(), leaderboard, "private" if private else "public", absent) for c in campaigns)
    changes = compare_results(campaigns, old, new)
    if plot:
        save_figure(draw_changes(changes, old), plot)
    output.show(as_json, {"groups": list(map(change_values, changes))}, describe_changes(changes, old))
