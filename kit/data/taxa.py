"""The classes' scientific names and taxa, from a competition's taxonomy."""

from pathlib import Path

import pandas as pd

from kit.data.folder import DataFolder
from kit.data.tables import read_table

# The first table that is there decides: the class of animal, or where all are birds, their order.
TAXON_COLUMNS = {"taxonomy.csv": ("primary_label", "class_name"), "eBird_Taxonomy*.csv": ("SPECIES_CODE", "ORDER1")}
TAXONOMIES = {"taxonomy.csv": ("primary_label", "scientific_name"), "eBird_Taxonomy*.csv": ("SPECIES_CODE", "SCI_NAME")}


def read_taxa(data: DataFolder) -> dict[str, list[str]]:
    """Empty without a taxonomy. A class that it lacks is in no taxon."""
    taxa: dict[str, list[str]] = {}
    for pattern, (code, taxon) in TAXON_COLUMNS.items():
        for path in sorted(data.root.glob(pattern))[-1:]:
            table = read_table(path, [code], [taxon]).reindex(columns=[code, taxon], fill_value="")
            taxon_of = dict(zip(table[code], table[taxon], strict=True))
            for name in filter(taxon_of.get, data.classes):
                taxa.setdefault(taxon_of[name], []).append(name)
        if taxa:
            break
    return taxa


def binomial(name: str) -> str:
    """Genus and species, without a subspecies."""
    return " ".join(name.casefold().split()[:2])


def scientific_names(folder: Path, metadata: pd.DataFrame) -> dict[str, str]:
    """By code, from the folder's taxonomy and its metadata."""
    tables = [read_table(p, pair)[list(pair)] for pattern, pair in TAXONOMIES.items() for p in folder.glob(pattern)]
    tables.append(metadata.reindex(columns=["primary_label", "scientific_name"], fill_value=""))
    return {code: binomial(name) for table in tables for code, name in table.itertuples(index=False) if name}


def class_names(data: DataFolder, metadata: pd.DataFrame) -> dict[str, str]:
    """The class for each code, and for each scientific name that belongs to one class alone."""
    names = pd.Series(scientific_names(data.root, metadata), dtype=str).filter(data.classes).drop_duplicates(keep=False)
    return {name: str(code) for code, name in names.items()} | {code: code for code in data.classes}
