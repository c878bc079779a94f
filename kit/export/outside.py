"""Importing an outside model as a run, which plans and teaches like any other."""

import json
import logging
import re
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np

from kit.data.class_map import map_classes
from kit.data.documents import write_json, write_text
from kit.data.folder import DataFolder
from kit.data.metrics import macro_auc
from kit.data.staging import staged_folder
from kit.export.card import Card, read_card
from kit.export.models import CHECKED_FILES
from kit.export.outside_graph import Reference, read_graph
from kit.export.saving import save_graph
from kit.runtime.audio import Floats
from kit.runtime.errors import InputError, KitError
from kit.runtime.files import file_sha256
from kit.runtime.network import CARD_FILE, Graph
from kit.runtime.outside import EMBEDDINGS, OUTSIDE_FILE, OutsideNetwork
from kit.runtime.rows import score_alone, write_table
from kit.runtime.tiles import read_tiles
from kit.train.run import RUN_FILE, SOUNDSCAPES_FILE, Metrics, Outside, Run, RunRecord, open_run

log = logging.getLogger(__name__)

TOLERANCE = 0.02  # a front end in the graph takes logarithms of small powers, which rounding moves
COMPARED_WINDOWS = 8  # of each file, so that both loud and quiet ones are likely among them
UNCOVERED_SHOWN = 10
HEADING = re.compile(r"\W*(ebird|inat|primary.label|(label|species|name|code|class|index|id|scientific)s?(\b|_))", re.I)


def import_model(card_path: Path, data: DataFolder, out: Path) -> Run:
    if out.is_file() or any(out.glob("*")):
        raise InputError(f"{out}: exists, and a run is never overwritten. Choose a new or empty folder for --out.")
    names, labelled = (card := read_card(card_path)).read_names(), data.labelled_soundscapes
    if unknown := sorted(card.synonyms.keys() - set(data.classes)):
        raise InputError(f"{card_path}: synonyms has {unknown[0]}, which is no class. Write a class's code there.")
    graph, reference = read_graph(card, card_path)
    with staged_folder(out) as draft:
        save_graph(graph, draft / OUTSIDE_FILE)
        outputs = _map_outputs(card, names, _try_out(card, Graph(draft / OUTSIDE_FILE), reference, data), data)
        values = {"wave": asdict(card.wave), "activation": card.activation, "outputs": outputs}
        write_text(draft / CARD_FILE, json.dumps(values))
        auc, heard = None, [path.stem for path in labelled.paths] if labelled and card.heard_soundscapes else []
        if labelled and not heard:
            table = score_alone(OutsideNetwork(draft, [*outputs]).as_member(), labelled.paths, [*outputs])
            write_table(table, draft / SOUNDSCAPES_FILE)
            auc = macro_auc(labelled.truth_of(table)[[*outputs]], table)
        weights = (draft / OUTSIDE_FILE).with_suffix(".bin")
        files = {name: file_sha256(draft / name) for name in (OUTSIDE_FILE, CARD_FILE)}
        record = RunRecord(
            competition=data.competition.slug,
            outside=Outside(wave=card.wave, has_embeddings=card.embeddings is not None, files=files),
            classes=list(outputs),
            weights={weights.name: file_sha256(weights)},
            trained_soundscapes=heard,
            metrics=Metrics(soundscape_auc=auc),
            mixed_precision="no",
            versions={name: version(name) for name in ("birdclef-kit", "openvino")},
        )
        write_json(draft / RUN_FILE, record)
    return open_run(out)


def _try_out(card: Card, graph: Graph, reference: Reference, data: DataFolder) -> Floats:
    """Its outputs (n, o) for a little real audio, once they are known to suit the card."""
    files_wpt = (read_tiles(path, card.wave, COMPARED_WINDOWS) for path in data.other_audio(CHECKED_FILES))
    parts = [parts_pt[0] for file_wpt in files_wpt for parts_pt in file_wpt]
    outputs_no = np.array([graph(np.resize(part_t, graph.shape))[0].ravel() for part_t in parts])
    if not np.isfinite(outputs_no).all():
        raise InputError(f"{card.model}: gives scores that are not numbers. It must take audio between -1 and 1.")
    expected_no = np.array(list(map(reference, parts)))
    if expected_no.shape != outputs_no.shape or not np.allclose(outputs_no, expected_no, TOLERANCE, TOLERANCE):
        raise KitError(
            f"{card.model}: OpenVINO's scores differ from the original's. Remove any branch that hangs on the audio, "
            "and any complex or inverse Fourier transform."
        )
    if card.embeddings is not None:
        log.info("Its embeddings have %d numbers", graph(np.resize(parts[0], graph.shape), EMBEDDINGS)[0].size)
    if (is_bounded := bool(((outputs_no >= 0) & (outputs_no <= 1)).all())) != (card.activation == "none"):
        kind, fix = ("probabilities", '"none"') if is_bounded else ("logits", '"sigmoid" or "softmax"')
        raise InputError(f"{card.model}: gives {kind}. Set the card's activation to {fix}.")
    return outputs_no


def _map_outputs(card: Card, names: list[str], outputs_no: Floats, data: DataFolder) -> dict[str, list[int]]:
    """One line more than there are outputs is a heading."""
    if len(names) - (size := outputs_no.shape[1]) not in (0, 1):
        raise InputError(
            f"{card.names}: has {len(names)} lines, and the model {size} scores. Give a name for each, in their "
            "order, or name another output in `scores`."
        )
    outputs = map_classes(names[-size:], data, card.synonyms, card.by_genus)
    if (
        len(names) == size > 1
        and HEADING.match(names[0])
        and not HEADING.match(names[1])
        and [0] not in outputs.values()
    ):
        raise InputError(
            f"{card.names}: line 1, {names[0]!r}, looks like a heading, and then one of the {size} names is missing. "
            "Add that one, or rename line 1."
        )
    if not outputs:
        raise InputError(
            f"{card.names}: has no class's code or scientific name. Begin each line with one, and check that "
            f"{data.root} has a taxonomy or a scientific_name column."
        )
    if unused := [name for code, name in card.synonyms.items() if code not in outputs]:
        raise InputError(f"{card.names}: has no {unused[0]}, which the card gives as a synonym. Correct its spelling.")
    pairs = [f"{code} is output {own[0]} ({names[own[0] - size]})" for code, own in outputs.items()]
    heading = f"Line 1, {names[0]!r}, is taken for {'a heading' if len(names) > size else 'output 0'}"
    log.info("%s; %s", heading, ", ".join(dict.fromkeys([pairs[0], pairs[-1]])))
    if guessed := sorted(outputs.keys() - map_classes(names[-size:], data, card.synonyms, False).keys()):
        log.info("Covered only by their genus: %s", ", ".join(guessed))
    if missing := [name for name in data.classes if name not in outputs]:
        shown = ", ".join(missing[:UNCOVERED_SHOWN]) + " and more" * (len(missing) > UNCOVERED_SHOWN)
        log.info("It has no output for %s. The card's synonyms and by_genus can cover more.", shown)
    return outputs
