"""The classes of each taxon, from a competition's taxonomy."""

from kit.data.folder import DataFolder
from kit.data.tables import read_table

# The first table that is there decides: the class of animal, or where all are birds, their order.
TAXON_COLUMNS = {"taxonomy.csv": ("primary_label", "class_name"), "eBird_Taxonomy*.csv": ("SPECIES_CODE", "ORDER1")}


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
