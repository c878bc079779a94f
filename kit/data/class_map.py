"""Which of an outside model's outputs stand for each of the competition's classes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from kit.data.folder import DataFolder
from kit.data.metadata import read_metadata
from kit.data.taxa import binomial, scientific_names


def map_classes(
    names: Sequence[str], data: DataFolder, synonyms: Mapping[str, str], by_genus: bool
) -> dict[str, list[int]]:
    """By code, else by scientific name, else by genus. A name may go on, as in `Turdus merula_Eurasian Blackbird`."""
    by_name, of_genus = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for output, name in enumerate(names):
        by_name[name].append(output)
        if " " in (species := _species(name)):
            by_name[species] += [output] * (species != name)
            of_genus[species.split()[0]].append(output)
    metadata = read_metadata(data.root / data.competition.layout.metadata, ["primary_label"])
    known, outputs = scientific_names(data.root, metadata), {}
    for code in data.classes:
        own = _species(synonyms.get(code) or known.get(code, ""))
        relatives = of_genus[own.partition(" ")[0]] if by_genus and code not in synonyms else []
        outputs[code] = by_name[synonyms.get(code, code)] or by_name[own] or relatives
    return {code: found for code, found in outputs.items() if found}


def _species(name: str) -> str:
    return binomial(re.sub(r'[_,;"]', " ", name))
