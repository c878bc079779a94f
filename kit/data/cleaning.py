"""Leaving out and reweighting recordings, or stretches of them: by the user's table, and by rating."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from kit.data.catalogue import Catalogue
from kit.data.cells import as_amount, as_seconds, is_blank
from kit.data.recording import Recording, Span
from kit.data.tables import read_table
from kit.runtime.audio import MAX_SAMPLES, RATE_HZ
from kit.runtime.errors import InputError

COLUMNS = ["filename", "weight", "start_s", "end_s"]
TIME_NAME = re.compile(r"start|begin|stop|o(n|ff)set|time|(?<![a-z])(t?end|from|to|t[012]|tm(in|ax))(?![a-z])", re.I)
WHOLE = (0, MAX_SAMPLES)
SHORTEST_KEPT = RATE_HZ // 10
LOWEST_RATING_WEIGHT = 0.1


def cleaned_recordings(catalogue: Catalogue, path: Path | None) -> list[Recording]:
    """The usable recordings under the user's table, without those that it leaves nothing of."""
    if path is None:
        return list(catalogue.recordings)
    rules = read_rules(path, catalogue)
    cleaned = (apply_rules(recording, rules.get(recording.filename, [])) for recording in catalogue.recordings)
    return [recording for recording in cleaned if recording]


def read_rules(path: Path, catalogue: Catalogue) -> dict[str, list[Span]]:
    table = read_table(path, COLUMNS[:2], COLUMNS[2:])
    mistaken = [name for name in table.columns if TIME_NAME.search(name) and name not in COLUMNS]
    if mistaken and not set(COLUMNS) <= set(table.columns):  # or a range of weight 0 would drop its whole recording
        raise InputError(
            f"{path}: {mistaken[0]} would be ignored. Name a range's columns start_s and end_s, or remove it."
        )
    lengths, rules = {r.filename: r.samples for r in catalogue.recordings}, defaultdict[str, list[Span]](list)
    for line, filename, weight, start, end in table.reindex(columns=COLUMNS, fill_value="").itertuples(name=None):
        where, filename = (
            f"{path}, line {line}",
            filename if filename in catalogue.filenames else Path(filename).as_posix(),
        )
        if filename not in catalogue.filenames:
            raise InputError(f"{where}: {filename} is not in the metadata. Write it as its filename column does.")
        rule = Span(_sample(start, WHOLE[0], where), _sample(end, WHOLE[1], where), _weight(weight, where))
        if rule.start >= min(rule.end, lengths.get(filename, rule.end)):
            raise InputError(f"{where}: the range starts after its end, or after the recording's. Give it in seconds.")
        if any(rule[:2] == earlier[:2] for earlier in rules[filename]):
            raise InputError(f"{where}: {filename} is there twice with the same range. Remove one.")
        rules[filename].append(rule)
    return rules


def _weight(text: str, where: str) -> float:
    if 0 <= (weight := as_amount(text, where)) < math.inf:
        return weight
    raise InputError(f"{where}: weight is {text!r}. Put a number of 0 or more there; 0 leaves the audio out.")


def _sample(time: str, default: int, where: str) -> int:
    return default if is_blank(time) else round(RATE_HZ * as_seconds(time, where))


def apply_rules(recording: Recording, rules: Sequence[Span]) -> Recording | None:
    """Weights multiply where rules overlap. The recording's own becomes their mean over the audio that is kept."""
    edges = sorted({0, recording.samples, *(min(edge, recording.samples) for rule in rules for edge in rule[:2])})
    spans = [Span(a, b, math.prod(r.weight for r in rules if r.start <= a < r.end)) for a, b in pairwise(edges)]
    if len(spans) == 1:
        return replace(recording, weight=float(spans[0].weight)) if spans[0].weight else None
    kept = tuple(span for span in spans if span.weight)
    if sum(lengths := [span.end - span.start for span in kept]) < SHORTEST_KEPT:
        return None
    return replace(recording, cleaned=kept, weight=fmean([span.weight for span in kept], lengths))


def weighted_by_rating(recordings: Sequence[Recording]) -> list[Recording]:
    """By rating / 5. Unrated is not bad, since whole collections are: those get the mean of the others' weights."""
    rated = {r.rating: max(r.rating / 5, LOWEST_RATING_WEIGHT) for r in recordings if r.rating}
    unrated = fmean([rated[r.rating] for r in recordings if r.rating] or [1])
    return [replace(r, weight=r.weight * (rated[r.rating] if r.rating else unrated)) for r in recordings]
