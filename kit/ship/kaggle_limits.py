"""Kaggle's limits on names and sizes, which it would report late or not at all."""

from kit.runtime.errors import InputError
from kit.ship.build import Build

COMPETITION_CHARACTERS = 30  # of a slug's 50; the rest is for "-kit-", a hash and a number
MAX_NOTEBOOK_BYTES = 1_000_000
MAX_DATASET_BYTES = 200 * 10**9
MAX_TOP_LEVEL_FILES = 50


def kit_slug(build: Build, suffix: str) -> str:
    """It serves as the title too. Kaggle derives a slug from that, and would merge two hyphens."""
    words = build.record.competition.slug[:COMPETITION_CHARACTERS].split("-")
    return "-".join([*filter(None, words), "kit", suffix])


def require_within_limits(build: Build) -> None:
    if not build.record.has_wheels:
        raise InputError(f"{build.folder}: has no wheels, which Kaggle needs. Build it without --no-wheels.")
    files = build.dataset_files()
    for path, amount, limit, unit in (
        (build.notebook, build.notebook.stat().st_size, MAX_NOTEBOOK_BYTES - 1, "bytes"),
        (build.dataset, sum(files.values()), MAX_DATASET_BYTES, "bytes"),
        (build.dataset, len({name.partition("/")[0] for name in files}), MAX_TOP_LEVEL_FILES, "top-level files"),
    ):
        if amount > limit:
            raise InputError(f"{path}: has {amount:,} {unit}, and Kaggle takes {limit:,}. Build a smaller plan.")
