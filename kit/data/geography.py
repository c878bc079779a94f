"""Selecting and weighting recordings by their distance L from the competition's region. Axes: r recordings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from kit.data.competition import Region
from kit.data.documents import Document
from kit.data.recording import Recording

EARTH_RADIUS_KM = 6371.0
OUTLINE_STEP_DEGREES = 0.02
FATES = {
    "near": "lie within {max_km:,.0f} km of the region",
    "unplaced": "have no coordinates, and stay in with the weight {floor:g}",
    "spared": "lie farther, but stay in with the weight {floor:g}, since their species has none that near",
    "cut": "lie farther, and are left out",
}


class GeographySettings(Document):
    max_km: float | None = Field(default=None, gt=0)
    cosine: bool = True
    floor: float = Field(default=0.1, gt=0, le=1)


def distances_km(places: ArrayLike, region: Region) -> NDArray[np.float64]:
    """From each (latitude, longitude) along a great circle to the region: 0 inside it, and NaN for NaN."""
    from matplotlib.path import Path as Polygon
    from scipy.spatial import KDTree

    places_r2 = np.array(places, float).reshape(-1, 2)
    places_r2[:, 1] = (places_r2[:, 1] + 180) % 360 - 180
    known = ~np.isnan(places_r2).any(axis=1)
    edges = [edge for outline in region for edge in pairwise(np.array([*outline, outline[0]]))]
    border = [np.linspace(a, b, 2 + int(np.abs(a - b).max() / OUTLINE_STEP_DEGREES)) for a, b in edges]
    chords, _ = KDTree(_on_unit_sphere(np.concatenate(border))).query(_on_unit_sphere(places_r2[known]))
    distance_r = np.full(len(places_r2), np.nan)
    distance_r[known] = 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1))
    for outline in region:
        if len(outline) > 2:
            distance_r[Polygon(outline).contains_points(places_r2)] = 0
    return distance_r


def _on_unit_sphere(places_r2: NDArray[np.float64]) -> NDArray[np.float64]:
    latitude, longitude = np.radians(places_r2).T
    return np.stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], 1)


def distance_weights(
    distance_r: NDArray[np.float64], max_km: float, settings: GeographySettings
) -> NDArray[np.float64]:
    """w_L = 1 + cos(pi L / L_max), and never below the floor. Beyond L_max the cosine would rise again."""
    near_r = 1 + np.cos(np.pi * distance_r / max_km) if settings.cosine else np.ones_like(distance_r)
    return np.where(distance_r <= max_km, np.maximum(near_r, settings.floor), settings.floor)


def survey(recordings: Sequence[Recording], region: Region, max_km: float, settings: GeographySettings) -> pd.DataFrame:
    """A row for each recording: its `species`, `latitude`, `longitude`, `distance_km`, `weight` and `fate`."""
    table = pd.DataFrame([r.place or (np.nan, np.nan) for r in recordings], columns=["latitude", "longitude"])
    distance_r, species = distances_km(table, region), [recording.primary for recording in recordings]
    near_r = distance_r <= max_km
    has_near_r = pd.Series(near_r).groupby(species).transform("any").to_numpy()
    fate_r = np.select([near_r, np.isnan(distance_r), ~has_near_r], ["near", "unplaced", "spared"], "cut")
    weight_r = np.where(fate_r == "cut", 0, distance_weights(distance_r, max_km, settings))
    return table.assign(species=species, distance_km=distance_r, weight=weight_r, fate=fate_r)


def describe_survey(table: pd.DataFrame, max_km: float, settings: GeographySettings) -> list[str]:
    lines = []
    for fate, words in FATES.items():
        if len(species := table["species"][table["fate"] == fate]):
            what = words.format(max_km=max_km, floor=settings.floor)
            lines.append(f"{len(species)} recordings of {species.nunique()} species {what}")
    return lines


def near_region(recordings: Sequence[Recording], region: Region, settings: GeographySettings) -> list[Recording]:
    """Those that the cut leaves, with their weights multiplied by w_L."""
    if settings.max_km is None:
        return list(recordings)
    weights = survey(recordings, region, settings.max_km, settings)["weight"]
    return [replace(r, weight=r.weight * weight) for r, weight in zip(recordings, weights, strict=True) if weight]
