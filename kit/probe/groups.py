"""Dividing the classes into groups."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from kit.data.cells import as_number, plain
from kit.data.folder import DataFolder
from kit.data.geography import distances_km
from kit.data.tables import read_table
from kit.data.taxa import read_taxa
from kit.data.weights import GROUP_EDGES
from kit.plan.difference import class_aucs_of_plan
from kit.runtime.errors import InputError
from kit.runtime.files import reachable
from kit.ship.build import Build

Groups = dict[str, list[str]]

MEASURES = ("n_recordings", "distance", "nearby", "validation_auc")
NEAR_KM = 1000
USUAL_GROUPS = 5


def make_groups(by: str, build: Build, data: DataFolder, edges: Sequence[float] | None, most: int | None) -> Groups:
    """Every class is in exactly one. Without `edges`, a measure gives up to `most` groups of like size."""
    if edges and by not in MEASURES:
        raise InputError(f"--edges: {by} is no number to divide by. Leave it out, or use one of {', '.join(MEASURES)}.")
    if by in MEASURES:
        values = _measure(by, build, data).reindex(data.classes).astype(float)
        if not edges and by == "n_recordings":
            edges = GROUP_EDGES
        groups = in_ranges(values, edges or even_edges(values, min(USUAL_GROUPS, most or USUAL_GROUPS)), by)
    else:
        groups = read_taxa(data) if by == "taxon" else read_groups(Path(by), data.classes)
    if rest := [name for name in data.classes if not any(name in own for own in groups.values())]:
        groups["unknown" if by in MEASURES else next(n for n in ("other", "other species", "?") if n not in groups)] = (
            rest
        )
    if len(groups) < 2:
        advice = "Give --edges, or other --groups." if by in MEASURES else "Give other --groups."
        raise InputError(f"--groups {by}: all the classes fall in one group, {next(iter(groups))}. {advice}")
    return groups


def read_groups(path: Path, classes: Sequence[str]) -> Groups:
    if not reachable(path).exists():
        raise InputError(f"{path}: no such file. Give --groups a CSV, or one of: {', '.join(MEASURES)}, taxon.")
    table, groups, spellings = read_table(path, ["species", "group"]), Groups(), dict[str, str]()
    for line, species, group, is_repeat in (
        table[["species", "group"]].assign(r=table.duplicated("species")).itertuples()
    ):
        if species not in classes:
            raise InputError(f"{path}, line {line}: {species!r} is not a class. Use the sample submission's codes.")
        if is_repeat:
            raise InputError(f"{path}, line {line}: {species} is listed twice. Remove one of its rows.")
        if (first := spellings.setdefault(plain(group), group)) != group:
            raise InputError(f"{path}, line {line}: {group!r} looks like the group {first!r}. Spell them alike.")
        if group:
            groups.setdefault(group, []).append(species)
    return groups


def even_edges(values: pd.Series[float], groups: int) -> list[float]:
    """One group fewer where some values are unknown, since those make a group too."""
    shares = np.linspace(0, 1, max(2, groups - values.hasnans) + 1)[1:-1]
    return [float(f"{edge:.3g}") for edge in values.dropna().quantile(shares, interpolation="lower").dropna()]


def in_ranges(values: pd.Series[float], edges: Sequence[float], by: str) -> Groups:
    """Each range includes its upper edge. Empty ones are left out."""
    groups = {}
    for low, high in pairwise([-np.inf, *sorted(set(edges)), np.inf]):
        if own := values.index[(values > low) & (values <= high)].tolist():
            groups[_range_name(low, high, by)] = own
    return groups


def _range_name(low: float, high: float, by: str) -> str:
    if by in ("n_recordings", "nearby"):
        first, last = int(max(-1, low)) + 1, np.floor(high)
        return f"{first}+" if high == np.inf else f"{first}" if first == last else f"{first}-{last:.0f}"
    name = f"over {low:g}" if high == np.inf else f"up to {high:g}" if low == -np.inf else f"{low:g} to {high:g}"
    return name + " km" * (by == "distance")


def _measure(by: str, build: Build, data: DataFolder) -> pd.Series[float]:
    if by == "validation_auc":
        ids = {str(member.run_id) for member in build.record.members}
        return class_aucs_of_plan(build.recorded_path(build.record.plan), data, ids)
    needed = [] if by == "n_recordings" else ["latitude", "longitude"]
    table = read_table(data.root / data.competition.layout.metadata, ["primary_label", *needed])
    if by == "n_recordings":
        return table["primary_label"].value_counts().reindex(data.classes, fill_value=0).astype(float)
    if not (region := data.competition.region):
        raise InputError(f"--groups {by}: the competition has no region. Give --competition a file that has one.")
    distances = pd.Series(distances_km(table[needed].map(as_number), region), table["primary_label"])
    if by == "distance":
        return distances.groupby(level=0).median()
    return (distances <= NEAR_KM).groupby(level=0).sum().reindex(data.classes, fill_value=0).astype(float)
