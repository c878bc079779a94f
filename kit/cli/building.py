"""From a plan to a build that fits, and its scores."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from kit.cli import output
from kit.cli.options import Budget, BuildFolder, CompetitionName, Data, Json
from kit.runtime.errors import InputError

app = Typer()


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
    from kit.cli.destinations import require_csv_out
    from kit.cli.settings import load_settings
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
    from kit.cli.destinations import require_csv_out
    from kit.cli.settings import load_settings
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
    from kit.data.metrics import METRICS

    metric = load_settings(competition=competition).rules().metric
    value = METRICS[metric].score_csv(csv, solution)
    output.show(as_json, {"score": value, "metric": metric}, f"{metric}: {value:.6f}")
