"""Arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

SECONDS_PER_UNIT = {"s": 1, "m": 60, "min": 60, "h": 3600}


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+) ?(s|m|min|h)", text.strip().lower())
    if not match or not float(match[1]):
        raise typer.BadParameter(f"{text!r} is not a time above zero with a unit. Write it like 90s, 120m or 2h.")
    return float(match[1]) * SECONDS_PER_UNIT[match[2]]


Data = Annotated[Path | None, typer.Option("--data", help="The competition folder.")]
CompetitionName = Annotated[
    str | None, typer.Option("--competition", metavar="NAME|FILE", help="A shipped name (birdclef-2024) or TOML file.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Budget = Annotated[
    float | None,
    typer.Option(parser=parse_duration, metavar="TIME", help="Such as 90s or 120m. Default: the competition's limit."),
]
LeaderboardName = Annotated[Literal["kaggle", "local"] | None, typer.Option("--leaderboard", help="Default: kaggle.")]
RecipeName = Annotated[str | None, typer.Argument(metavar="RECIPE", help="A shipped name or a file. Default: quick.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
BuildFolder = Annotated[Path | None, typer.Argument(metavar="BUILD", help="Default: build, made again if it is stale.")]
RunFolders = Annotated[
    list[Path] | None, typer.Argument(metavar="RUN...", help="Runs, or folders of them. Default: those in runs/.")
]
PrecisionName = Annotated[
    Literal["auto", "f32"], typer.Option("--precision", help="auto takes INT8 where it passes the gate.")
]
KeepFree = Annotated[int, typer.Option(min=0, help="Leave this many of each day's submissions unused.")]
AcrossDays = Annotated[bool, typer.Option("--across-days", help="Wait for each day's allowance, until all are sent.")]
