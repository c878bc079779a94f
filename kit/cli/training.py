"""From a competition folder to runs."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from kit.cli import output
from kit.cli.options import CompetitionName, Data, Json, Overrides, RecipeName

app = Typer()


@app.command(epilog="Example: birdclef check --data birdclef-2024 --recipe paper-2024 --html report.html")
def check(
    data: Data = None,
    recipe: Annotated[str | None, Option(help="Also apply this recipe's extra folders, cleaning and cut.")] = None,
    overrides: Overrides = None,
    html: Annotated[Path | None, Option(help="Write a page with counts, lengths, duplicates and a map.")] = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Read a folder as training would, and report on it."""
    from kit.cli.destinations import require_suffix
    from kit.cli.settings import load_settings
    from kit.data.backgrounds import read_noises
    from kit.data.catalogue import read_catalogue
    from kit.data.check import check_folder
    from kit.data.documents import write_text
    from kit.train.folder_page import folder_page
    from kit.train.lessons import gather_lessons
    from kit.train.material import require_sources, select_recordings
    from kit.train.recipe import load_recipe

    settings = load_settings(data=data, recipe=recipe, competition=competition)
    resolved, folder = load_recipe(settings.recipe, overrides or []), settings.data_folder()
    require_suffix(html, ".html", ".htm")
    require_sources(resolved, folder)
    read_noises(resolved.noise.folders)
    catalogue = read_catalogue(folder, resolved.data.extra)
    selected, _ = select_recordings(resolved, folder, catalogue)
    report = check_folder(folder, catalogue)
    if resolved.paths or resolved.labelled.chance:
        gather_lessons(resolved, folder, selected)
    if html:
        write_text(html, folder_page(folder, report, catalogue.recordings, selected, resolved.geography))
    output.show(as_json, asdict(report), output.describe_folder(report) + (f"\nWrote {html}" if html else ""))
    raise Exit(1 if report.problems else 0)


@app.command(epilog="Example: birdclef preview paper-2024 --data birdclef-2024 --out preview.png")
def preview(
    recipe: RecipeName = None,
    data: Data = None,
    out: Annotated[Path, Option(help="A PNG, SVG or PDF file.")] = Path("preview.png"),
    samples: Annotated[int, Option(min=1, max=12, help="How many to draw.")] = 3,
    overrides: Overrides = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Draw training samples before and after each augmentation, and a soundscape's background."""
    from kit.cli.destinations import require_picture
    from kit.cli.settings import load_settings
    from kit.data.pictures import save_figure
    from kit.train.material import gather_material
    from kit.train.recipe import load_recipe

    settings = load_settings(recipe=recipe, data=data, competition=competition)
    require_picture(out)
    material = gather_material(load_recipe(settings.recipe, overrides or []), settings.data_folder())
    from kit.train.preview import draw_preview

    save_figure(draw_preview(material, samples), out)
    output.show(as_json, {"preview": out}, f"Wrote {out}")


@app.command(epilog="Example: birdclef train quick --data birdclef-2024 --out runs/a --set train.seed=1")
def train(
    recipe: RecipeName = None,
    data: Data = None,
    out: Annotated[Path | None, Option(help="The run's folder. Default: runs/RECIPE.")] = None,
    overrides: Overrides = None,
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


@app.command("import", epilog="Example: birdclef import perch.toml --data birdclef-2026 --out runs/perch")
def import_(
    card: Annotated[Path, Argument(metavar="CARD", help="A TOML file that describes the model.")],
    data: Data = None,
    out: Annotated[Path | None, Option(help="The run's folder. Default: runs/CARD.")] = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Make a run of an ONNX model or a torch module from elsewhere."""
    from kit.cli.settings import RUNS_FOLDER, load_settings
    from kit.export.outside import import_model

    folder = load_settings(data=data, competition=competition).data_folder()
    run = import_model(card, folder, out or RUNS_FOLDER / card.stem)
    uncovered = [name for name in folder.classes if name not in run.record.classes]
    values = {"run": run.folder, "soundscape_auc": run.record.metrics.soundscape_auc, "uncovered": uncovered}
    output.show(as_json, values, output.describe_import(run, len(folder.classes)))


@app.command(epilog="Example: birdclef pseudo-label plan.toml --data birdclef-2024 --out labels")
def pseudo_label(
    plan: Annotated[
        Path | None, Argument(metavar="PLAN", help="Or a run, or a folder of runs. Default: plan.toml.")
    ] = None,
    data: Data = None,
    out: Annotated[Path, Option(help="The labels' folder.")] = Path("labels"),
    recordings: Annotated[bool, Option("--recordings", help="Score the recordings too, for distillation.")] = False,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Give the unlabelled soundscapes soft labels, or resume doing so."""
    from kit.cli.settings import load_settings

    settings = load_settings(plan=plan, data=data, competition=competition)
    folder = settings.data_folder()
    from kit.plan import pseudo_label as teaching

    labelled = teaching.pseudo_label(settings.plan_path, folder, out, recordings)
    output.show(as_json, asdict(labelled), output.describe_labels(labelled))


@app.command(epilog="Example: birdclef grid lengths --data birdclef-2024 --set train.folds=5")
def grid(
    grid: Annotated[str, Argument(metavar="GRID", help="A shipped name or a file.")],
    data: Data = None,
    out: Annotated[Path, Option(help="The folder for its runs, which grids can share.")] = Path("grid-runs"),
    seeds: Annotated[int | None, Option(min=1, help="Default: the grid's.")] = None,
    overrides: Overrides = None,
    competition: CompetitionName = None,
    as_json: Json = False,
) -> None:
    """Train each case of a grid over several seeds, and compare them."""
    from kit.cli.settings import load_settings
    from kit.plan.grid import load_grid

    cases, folder = (
        load_grid(grid, overrides or [], seeds),
        load_settings(data=data, competition=competition).data_folder(),
    )
    from kit.plan.comparison import run_grid

    comparison = run_grid(cases, folder, out)
    output.show(as_json, asdict(comparison), output.describe_comparison(comparison))
