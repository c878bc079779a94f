"""A plan's blend and post-processing, as people write them, and with what they need from the data."""

import ast
import math
import sys
from collections.abc import Sequence
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, PositiveInt

from kit.data.documents import Document
from kit.data.folder import DataFolder
from kit.data.own_code import CallableName, blamed_on, source_path
from kit.data.taxa import read_taxa
from kit.plan.machine import kaggle_machine
from kit.runtime.blend import Blend
from kit.runtime.errors import InputError
from kit.runtime.own_post import OwnFunction
from kit.runtime.post import PostProcessing
from kit.runtime.priors import SiteCount, site_and_hour
from kit.runtime.rows import row_stem

LONGEST_KERNEL = 99
NOTEBOOK_PACKAGES = ("numpy", "scipy", "pandas")
NOTEBOOK_STDLIB = sys.stdlib_module_names - {"annotationlib", "compression"}  # which came after Python 3.12
LONGEST_SOURCE = 200_000  # bytes; Kaggle refuses a notebook of about 1 MB


def _require_kernel(given: Any) -> Any:
    def is_weight(value: object) -> bool:
        return isinstance(value, int | float) and 0 <= value < math.inf

    if isinstance(given, list | tuple):
        if len(given) % 2 and len(given) <= LONGEST_KERNEL and all(map(is_weight, given)) and any(given):
            return given
        raise ValueError(
            f"give an odd number of weights, at most {LONGEST_KERNEL}, none negative and not all 0, like [1, 8, 1]"
        )
    if is_weight(given) and given <= 0.5:
        return given
    raise ValueError(f"{given!r} is neither a neighbour's share, from 0 to 0.5, nor a list of weights like [1, 8, 1]")


Kernel = Annotated[float | tuple[float, ...], BeforeValidator(_require_kernel)]


class Post(Document):
    blend: Blend = "probability"
    prior: float = Field(default=0.0, ge=0, le=2)
    halve_below: float = Field(default=0.0, ge=0, le=1)
    boost: float = Field(default=0.0, ge=0, le=2)
    boost_top: PositiveInt = 1
    file_mean: float = Field(default=0.0, ge=0, le=1)
    smoothing: Kernel = 0.0
    taxon_smoothing: dict[str, Kernel] = Field(default={})
    function: CallableName | None = None
    threshold: float | None = Field(default=None, ge=0, le=1)
    nocall_below: float = Field(default=0.0, ge=0)

    def post_settings(self) -> dict[str, Any]:
        """Those that differ from a plain mean, without the keys of a document that extends this one."""
        return self.model_dump(mode="json", include=set(Post.model_fields), exclude_defaults=True)

    def post_values(self) -> dict[str, Any]:
        return self.post_settings()

    def processing(self, **changes: Any) -> PostProcessing:
        return PostProcessing(**self.post_values() | changes)

    def describe_post(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.post_settings().items()).replace("'", "")


class ResolvedPost(Post):
    taxa: dict[str, list[str]] = Field(default={})
    site_counts: list[SiteCount] = Field(default=[])
    function_source: str = ""

    def post_values(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(ResolvedPost.model_fields), exclude_defaults=True)


def resolve_post(post: Post, data: DataFolder, source: Path) -> ResolvedPost:
    """`source` is the plan's file."""
    if data.competition.names_birds != (post.threshold is not None):
        fix = "needs a threshold. Add one" if post.threshold is None else "takes no threshold. Remove it"
        raise InputError(f"{source}: {data.competition.slug} {fix}, or plan again for this competition.")
    taxa, counts = read_taxa(data) if post.taxon_smoothing else {}, []
    if unknown := sorted(post.taxon_smoothing.keys() - taxa.keys()):
        known = f"Use one of: {', '.join(taxa)}." if taxa else f"Add a taxonomy to {data.root}, or remove the key."
        raise InputError(f"{source}: taxon_smoothing names {unknown[0]}, which is no taxon of these classes. {known}")
    if post.prior:
        if labelled := data.labelled_soundscapes:
            by_file = labelled.truth.groupby(row_stem)
            counts = count_sites(list(by_file.size().index), by_file.size().to_numpy(int), by_file.sum())
        if len(counts) < 2:
            raise InputError(
                f"{source}: a prior needs labelled soundscapes from several sites or hours in {data.root}, with names "
                "that end like S05_20250227_010002. Add some, or remove the key."
            )
    return ResolvedPost(
        **post.post_settings(),
        taxa={taxon: taxa[taxon] for taxon in post.taxon_smoothing},
        site_counts=counts,
        function_source=_read_function(post.function, source.parent) if post.function else "",
    )


def _read_function(name: str, folder: Path) -> str:
    """Its module's text, which must run where the notebook does."""
    if (path := source_path(name, folder)).stat().st_size > LONGEST_SOURCE:
        raise InputError(f"{path}: a notebook has room for {LONGEST_SOURCE // 1000} kB of it. Shorten it.")
    major, minor = min(tuple(map(int, python.split("."))) for python in kaggle_machine().pythons)
    with blamed_on(name):
        nodes = list(ast.walk(ast.parse(text := decode_source(path.read_bytes()), path)))
    try:
        ast.parse(text, path, feature_version=(major, minor))
    except SyntaxError as error:
        raise InputError(
            f"{path}, line {error.lineno}: {error.msg}. Write it for Python {major}.{minor}, which Kaggle may run."
        ) from error
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += ["." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)]
    for module in modules:
        if module.partition(".")[0] not in (*NOTEBOOK_PACKAGES, *NOTEBOOK_STDLIB):
            raise InputError(
                f"{path}: imports {module}, and in the notebook it can use only {', '.join(NOTEBOOK_PACKAGES)} and "
                f"Python {major}.{minor}'s standard library. Move the function to a file of its own."
            )
    OwnFunction(name, text)
    return text


def count_sites(stems: Sequence[str], rows_f: NDArray[np.integer[Any]], heard_fc: pd.DataFrame) -> list[SiteCount]:
    """From each file's number of labelled windows, and of those that hold each class."""
    places, counts = np.array([site_and_hour(stem) for stem in stems]).reshape(-1, 2), []
    classes, totals_fc = heard_fc.columns.tolist(), heard_fc.to_numpy()
    for site, hour in np.unique(places, axis=0).tolist():
        heard_c = totals_fc[own_f := (places == (site, hour)).all(axis=1)].sum(axis=0)
        heard = {classes[column]: int(heard_c[column]) for column in np.flatnonzero(heard_c)}
        counts.append((site, hour, int(rows_f[own_f].sum()), heard))
    return counts
