"""`check`'s page: what a folder holds, and what a recipe would make of it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kit.data.check import FolderReport
from kit.data.competition import Region
from kit.data.duplicates import find_duplicates
from kit.data.folder import DataFolder
from kit.data.geography import GeographySettings, describe_survey, distances_km, survey
from kit.data.pages import Section, render_page
from kit.data.pictures import new_figure
from kit.data.recording import Recording
from kit.runtime.audio import RATE_HZ

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAPERS_MAX_KM = 4000.0
LABELS = {"near": "Near", "unplaced": "No coordinates", "spared": "Far, but kept", "cut": "Far, left out"}
COLOURS = {"near": "tab:green", "spared": "tab:orange", "cut": "tab:red"}


def folder_page(
    data: DataFolder,
    report: FolderReport,
    listed: Sequence[Recording],
    selected: Sequence[Recording],
    settings: GeographySettings,
) -> str:
    """`listed` are all the usable recordings, and `selected` those that the recipe's cleaning leaves."""
    summary = f"{report.classes} classes, and {len(listed)} usable recordings."
    sections = [Section("Summary", [summary, *report.notes])]
    species = pd.DataFrame({"Recordings": pd.Series(Counter(r.primary for r in listed))}, data.classes).fillna(0)
    if listed:
        sections += [
            Section("Recordings per species", [f"{report.describe_groups()}."], _counts(species)),
            Section("Lengths", [], _lengths(listed)),
            _duplicates(listed),
        ]
    if selected and (region := data.competition.region):
        max_km = settings.max_km or PAPERS_MAX_KM
        table = survey(selected, region, max_km, settings)
        lead = "With" if settings.max_km else "No recipe with geography.max_km was given. With the 2024 paper's"
        lines = [f"{lead} L_max of {max_km:,.0f} km:", *describe_survey(table, max_km, settings)]
        sections.append(Section("Geography", lines, _map(table, region, max_km)))
        fates = pd.crosstab(table["species"], table["fate"]).reindex(data.classes, columns=list(LABELS), fill_value=0)
        species[list(LABELS.values())] = fates
    sections.append(Section("Species", [], table=species.astype(int).rename_axis("Species").reset_index()))
    sections.append(Section("Problems", report.problems or ["None."]))
    return render_page(f"{data.root.resolve().name}: the recordings", sections)


def _counts(species: pd.DataFrame) -> Figure:
    counts, figure = species["Recordings"].sort_values(ascending=False), new_figure(10, 3)
    axes = figure.subplots()
    axes.bar(range(len(counts)), counts, width=0.85)
    named = range(0, len(counts), 1 + len(counts) // 70)
    axes.set_xticks(named, counts.index[named], rotation=90, fontsize=7)
    axes.set(ylabel="Recordings", xlim=(-1, len(counts)))
    return figure


def _lengths(recordings: Sequence[Recording]) -> Figure:
    seconds, figure = np.array([max(recording.samples, 1) / RATE_HZ for recording in recordings]), new_figure(10, 2.5)
    axes = figure.subplots()
    axes.hist(seconds, np.geomspace(0.9 * seconds.min(), 1.1 * seconds.max(), 60).tolist())
    title = f"From {seconds.min():.1f} to {seconds.max():,.0f} s, with a median of {np.median(seconds):.1f} s"
    axes.set(xscale="log", xlabel="Seconds", ylabel="Recordings", title=title)
    axes.xaxis.set_major_formatter("{x:g}")  # the default is mathematical text, which is turned off
    axes.xaxis.set_minor_formatter("{x:g}" if seconds.max() < 10 * seconds.min() else "")
    return figure


def _duplicates(recordings: Sequence[Recording]) -> Section:
    copies = defaultdict[int, list[Recording]](list)
    for recording, first in zip(recordings, find_duplicates(recordings).tolist(), strict=True):
        copies[first].append(recording)
    rows = [
        {"Files": ", ".join(r.filename for r in group), "Species": ", ".join(sorted({r.primary for r in group}))}
        for group in copies.values()
        if len(group) > 1
    ]
    finding = f"{len(rows)} sets of recordings have the same id or the same sound. A set never spans two folds."
    return Section("Duplicates", [finding if rows else "None."], table=pd.DataFrame(rows) if rows else None)


def _map(table: pd.DataFrame, region: Region, max_km: float) -> Figure:
    figure = new_figure(10, 4)
    world, histogram = figure.subplots(1, 2, width_ratios=[2, 1])
    latitudes, longitudes = np.mgrid[-89:90:2, -179:180:2]
    distances = distances_km(np.stack([latitudes, longitudes], -1), region).reshape(latitudes.shape)
    if distances.min() < max_km < distances.max():
        world.contour(longitudes, latitudes, distances, [max_km], colors="black", linestyles="dashed", linewidths=1)
    bins = np.linspace(0, 20_000, 51).tolist()
    for fate, colour in COLOURS.items():
        if len(rows := table[table["fate"] == fate]):
            world.scatter(rows["longitude"], rows["latitude"], 6, colour, linewidths=0, label=LABELS[fate])
            histogram.hist(rows["distance_km"], bins, color=colour, alpha=0.7)
    for outline in region:
        world.plot(*np.transpose([*outline, outline[0]])[::-1], "k", marker="x" if len(outline) == 1 else None)
    world.plot([], [], "k", label="Region")
    world.plot([], [], "k--", linewidth=1, label="L_max")
    world.legend(loc="lower left", markerscale=2)
    world.set(xlim=(-180, 180), ylim=(-90, 90), aspect=1, xlabel="Longitude", ylabel="Latitude")
    histogram.axvline(max_km, color="black", linestyle="dashed", linewidth=1)
    histogram.set(xlabel="Kilometres from the region", ylabel="Recordings", xlim=(0, bins[-1]))
    return figure
