"""All the commands. Each imports what it needs when it runs, so that --help and the light ones start at once."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from kit.cli import building, output, planning, probing, submitting, training
from kit.cli.options import Json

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
    from kit.probe.report import describe_results, result_values

    entry, probed = run_demo(folder)
    values = {"synthetic": True, **output.entry_values(entry), "groups": result_values(probed)["groups"]}
    output.show(as_json, values, f"{output.describe_entry(entry)}\n\n{describe_results(probed)}\n\n{NEXT_STEPS}")


for group in (training, planning, building, submitting):
    app.add_typer(group.app)
app.add_typer(probing.app, name="probe")

for group in (training, planning, building, submitting, probing):
    for command in group.app.registered_commands:  # --help wraps this, but cuts a docstring off
        command.short_help = str(command.callback.__doc__).partition("\n")[0]
