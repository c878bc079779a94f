"""The commands that talk to a leaderboard."""

from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option, Typer

from kit.cli import output
from kit.cli.options import (
    AcrossDays,
    BuildFolder,
    CompetitionName,
    Data,
    Json,
    KeepFree,
    LeaderboardName,
    PrecisionName,
    RunFolders,
)

app = Typer()


@app.command(epilog="Example: birdclef download --data birdclef-2024")
def download(data: Data = None, competition: CompetitionName = None, as_json: Json = False) -> None:
    """Fetch the competition's data from Kaggle, and unpack it."""
    from kit.cli.settings import load_settings
    from kit.ship.download import download_competition

    settings = load_settings(data=data, competition=competition)
    fetched = download_competition(settings.rules(), folder := settings.data_root)
    text = f"Downloaded {folder}" if fetched else f"{folder} already holds a competition's data"
    output.show(as_json, {"data": folder, "downloaded": fetched}, text)


@app.command(epilog="Example: birdclef submit build --data birdclef-2024")
def submit(
    build: BuildFolder = None,
    data: Data = None,
    leaderboard: LeaderboardName = None,
    again: Annotated[bool, Option("--again", help="Spend a submission on a build that was sent before.")] = False,
    wait: Annotated[bool, Option(help="Without it, `birdclef status` fetches the score.")] = True,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Check a build, submit it once, and wait for its score."""
    from kit.cli.settings import load_settings
    from kit.ship import submit as shipping
    from kit.ship.ledger import Ledger

    settings = load_settings(build=build, data=data, leaderboard=leaderboard, competition=competition)
    named = settings.open_build() if build else None
    folder = settings.current_data()
    board = settings.board(folder)  # before building, which can take minutes
    opened = named or settings.current_build(wheels=board.name == "kaggle")
    entry = shipping.submit(opened, folder, board, Ledger(), again, wait)
    output.show(as_json, output.entry_values(entry), output.describe_entry(entry))


@app.command(epilog="Example: birdclef queue grid-runs --data birdclef-2024 --keep-free 1")
def queue(
    runs: RunFolders = None,
    data: Data = None,
    leaderboard: LeaderboardName = None,
    precision: PrecisionName = "auto",
    keep_free: KeepFree = 0,
    across_days: AcrossDays = False,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Submit each run alone, as far as today's allowance goes. Repeat it on later days."""
    from kit.cli.settings import load_settings, make_pacing
    from kit.ship.ledger import Ledger
    from kit.ship.queue import work_queue

    settings = load_settings(runs=runs or None, data=data, leaderboard=leaderboard, competition=competition)
    folder, given = settings.data_folder(), settings.run_folders()
    pacing = make_pacing(keep_free, across_days, folder.competition)
    queued = work_queue(given, folder, settings.board(folder), Ledger(), pacing, precision == "auto")
    rows = [
        {"run": each.run.folder, "setting": each.run.setting, "error": each.fault}
        | (output.entry_values(each.entry) if each.entry else {"state": "skipped" if each.fault else "waiting"})
        for each in queued
    ]
    remaining = sum(row["state"] == "waiting" for row in rows)
    output.show(as_json, {"runs": rows, "remaining": remaining}, output.describe_queue(queued, remaining))
    raise Exit(1 if any(row["state"] == "failed" for row in rows) else 0)


@app.command(epilog="Example: birdclef status")
def status(
    data: Data = None, leaderboard: LeaderboardName = None, competition: CompetitionName = None, as_json: Json = False
) -> None:
    """List the submissions, refresh those that are pending, and show today's allowance."""
    from kit.cli.settings import load_settings
    from kit.ship.ledger import Ledger
    from kit.ship.status import describe_reset, next_reset, refresh_ledger

    settings, ledger = load_settings(data=data, leaderboard=leaderboard, competition=competition), Ledger()
    asked = (settings.leaderboard, settings.rules().slug)
    allowances = refresh_ledger(ledger, settings.scoreboard, asked, always=bool(leaderboard or competition))
    entries = ledger.entries()
    values = {
        "submissions": [output.entry_values(entry) for entry in entries],
        "allowances": [asdict(allowance) for allowance in allowances],
        "resets_at": next_reset().isoformat(),
    }
    output.show(as_json, values, f"{output.describe_ledger(entries, allowances)}\n{describe_reset()}")
    raise Exit(1 if any(allowance.is_stale for allowance in allowances) else 0)
