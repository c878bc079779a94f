"""The commands. Each imports what it needs when it runs, so that --help and the light ones start at once."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from kit.cli import output
from kit.cli.options import Budget, BuildFolder, CompetitionName, Data, Json, LeaderboardName
from kit.runtime.errors import InputError

app = Typer(
    help="From a BirdCLEF competition folder to a Kaggle score. A birdclef.toml in this folder can hold the defaults.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command(epilog="Example: birdclef demo")
def demo(folder: Annotated[Path, Argument(metavar="DIR")] = Path("birdclef-demo"), as_json: Json = False) -> None:
    """Run every step on a small generated competition."""
    from kit.cli.demo import NEXT_STEPS, run_demo

    entry = run_demo(folder)
    values = {"synthetic": True, **output.entry_values(entry)}
    output.show(as_json, values, f"{output.describe_entry(entry)}\n\n{NEXT_STEPS}")


@app.command(epilog="Example: birdclef check --data birdclef-2024")
def check(data: Data = None, competition: CompetitionName = None, as_json: Json = False) -> None:
    """Read a folder as training would, and report on it."""
    from kit.cli.settings import load_settings
    from kit.data.check import check_folder

    report = check_folder(load_settings(data=data, competition=competition).data_folder())
    output.show(as_json, asdict(report), output.describe_folder(report))
    raise Exit(1 if report.problems else 0)


@app.command(epilog="Example: birdclef train quick --data birdclef-2024 --out runs/a --set train.seed=1")
def train(
    recipe: Annotated[str | None, Argument(metavar="RECIPE", help="A shipped name or a file. Default: quick.")] = None,
    data: Data = None,
    out: Annotated[Path | None, Option(help="The run's folder. Default: runs/RECIPE.")] = None,
    overrides: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Train a recipe, or resume a run that was stopped."""
    from kit.cli.settings import RUNS_FOLDER, load_settings
    from kit.train.recipe import load_recipe

    settings = load_settings(recipe=recipe, data=data, competition=competition)
    resolved, folder = load_recipe(settings.recipe, overrides or []), settings.data_folder()
    from kit.train.pipeline import train_run

    run = train_run(resolved, folder, out or RUNS_FOLDER / Path(settings.recipe).stem)
    output.show(as_json, {"run": run.folder, **run.record.metrics.model_dump()}, output.describe_run(run))


@app.command(epilog="Example: birdclef plan runs/a runs/b --data birdclef-2024 --out plan.toml")
def plan(
    runs: Annotated[list[Path] | None, Argument(metavar="RUN...", help="Default: those finished in runs/.")] = None,
    data: Data = None,
    out: Annotated[Path | None, Option(help="Default: plan.toml.")] = None,
    budget: Budget = None,
    keep_all: Annotated[bool, Option("--all", help="Keep every run, equally weighted.")] = False,
    precision: Annotated[Literal["auto", "f32"], Option(help="auto takes INT8 where it passes the gate.")] = "auto",
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Time the runs, and choose those that fit the limit."""
    from kit.cli.settings import RUNS_FOLDER, load_settings
    from kit.plan.plan import require_plan_or_nothing, write_plan
    from kit.plan.planner import make_plan
    from kit.train.run import RUN_FILE

    settings = load_settings(runs=runs or None, data=data, plan=out, competition=competition)
    candidates = settings.runs or sorted(path.parent for path in RUNS_FOLDER.glob(f"*/{RUN_FILE}"))
    if not candidates:
        raise InputError(f"{RUNS_FOLDER}: holds no finished run. Train one, or name the runs to plan with.")
    require_plan_or_nothing(settings.plan_path)
    folder = settings.data_folder()
    made = make_plan(candidates, folder, budget or folder.competition.limit_s, keep_all, int8=precision == "auto")
    write_plan(made, settings.plan_path)
    output.show(as_json, made.model_dump(), f"{output.describe_plan(made)}\nWrote {settings.plan_path}")


@app.command(epilog="Example: birdclef build plan.toml --data birdclef-2024 --out build")
def build(
    plan: Annotated[Path | None, Argument(metavar="PLAN", help="Default: plan.toml.")] = None,
    data: Data = None,
    out: Annotated[Path | None, Option(help="Default: build.")] = None,
    wheels: Annotated[bool, Option(help="Kaggle needs them; a build for this machine does not.")] = True,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Make the model dataset and the notebook."""
    from kit.cli.settings import load_settings
    from kit.ship.builder import make_build

    settings = load_settings(plan=plan, data=data, build=out, competition=competition)
    made = make_build(settings.plan_path, settings.data_folder(), settings.build, wheels)
    values = {"build": made.folder, "notebook": made.notebook, "dataset": made.dataset}
    output.show(as_json, values, output.describe_build(made))


@app.command(epilog="Example: birdclef predict build recordings/ --out scores.csv")
def predict(
    build: Annotated[Path, Argument(metavar="BUILD")],
    audio: Annotated[list[Path], Argument(metavar="AUDIO...", help="Files, or folders of them.")],
    out: Annotated[Path, Option(help="The CSV to write.")],
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Score audio, in the submission's format."""
    from kit.cli.settings import load_settings, require_csv_out
    from kit.runtime.rows import write_table
    from kit.ship.predict import gather_audio, predict_table

    opened, paths = load_settings(build=build, competition=competition).open_build(), gather_audio(audio)
    require_csv_out(out, opened.record.competition)
    table, errors = predict_table(opened, paths)
    if len(table):
        write_table(table, out)
    if errors:
        raise InputError("\n".join([*errors, *([f"{out} holds the other files' rows."] if len(table) else [])]))
    output.show(as_json, {"files": len(paths), "rows": len(table)}, f"Wrote {len(table)} rows to {out}")


@app.command(epilog="Example: birdclef dry-run build --data birdclef-2024")
def dry_run(
    build: BuildFolder = None,
    data: Data = None,
    budget: Budget = None,
    out: Annotated[Path | None, Option(help="Keep the notebook's CSV here.")] = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Run the built notebook against the clock."""
    from kit.cli.settings import load_settings, require_csv_out
    from kit.ship import dry_run as rehearsal

    settings = load_settings(build=build, data=data, competition=competition)
    opened = settings.open_build() if build else settings.current_build(wheels=False)
    if out:
        require_csv_out(out, opened.record.competition)
    result = rehearsal.dry_run(opened, settings.data_for(opened), budget, out)
    output.show(as_json, asdict(result), output.describe_dry_run(result))
    raise Exit(1 if result.failure else 0)


@app.command(epilog="Example: birdclef score submission.csv solution.csv")
def score(
    csv: Annotated[Path, Argument(metavar="CSV")],
    solution: Annotated[Path, Argument(metavar="SOLUTION")],
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Compute the competition's metric."""
    from kit.cli.settings import load_settings
    from kit.data.metrics import score_csv

    metric = load_settings(competition=competition).rules().metric
    value = score_csv(csv, solution)
    output.show(as_json, {"score": value, "metric": metric}, f"{metric}: {value:.6f}")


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


@app.command(epilog="Example: birdclef download --data birdclef-2024")
def download(data: Data = None, competition: CompetitionName = None, as_json: Json = False) -> None:
    """Fetch the competition's data from Kaggle, and unpack it."""
    from kit.cli.settings import load_settings
    from kit.ship.download import download_competition

    settings = load_settings(data=data, competition=competition)
    fetched = download_competition(settings.rules(), folder := settings.data_root)
    text = f"Downloaded {folder}" if fetched else f"{folder} already holds a competition's data"
    output.show(as_json, {"data": folder, "downloaded": fetched}, text)
