"""The gate: whether a run keeps its score in INT8."""

import math
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from kit.data.documents import Document, fingerprint, read_json, write_json
from kit.data.folder import DataFolder
from kit.data.resources import source_hashes
from kit.data.staging import cached_folder
from kit.export.models import Int8Refused, export_run
from kit.plan.machine import ask_capped_python, kaggle_machine
from kit.runtime.agreement import MAX_AUC_LOSS
from kit.runtime.errors import KitError
from kit.runtime.files import file_sha256
from kit.train.run import Run

AUDITION_FILE = "audition.json"


class Audition(Document):
    """The AUC that a model loses in INT8, without VNNI and on audio that calibration did not hear."""

    estimated_loss: float
    labelled_losses: list[float]  # by class; empty without labelled soundscapes

    @property
    def fault(self) -> str | None:
        allowed = f"where {MAX_AUC_LOSS} is allowed"
        if self.estimated_loss > MAX_AUC_LOSS:
            return f"its ranking differs from float32's by an estimated {self.estimated_loss:.4f} AUC, {allowed}"
        if len(losses := self.labelled_losses) > 1:
            # A few labelled windows move an AUC by chance, so they refuse only a loss that is beyond their noise.
            loss, error = fmean(losses), stdev(losses) / math.sqrt(len(losses))
            if loss > max(MAX_AUC_LOSS, 2 * error):
                return f"it loses {loss:.4f} AUC on the labelled soundscapes, {allowed}"
        return None


def pass_gate(run: Run, data: DataFolder) -> list[Audition]:
    """The audition of each of the run's models. Raises unless all keep their score."""
    labelled, auditions = data.int8_labels, []
    truth = labelled.truth.loc[:, labelled.truth.columns.isin(run.record.classes)]
    request = {"audio": data.int8_audio[1], "labelled": labelled.paths, "truth": truth.to_dict("split")}
    evidence = request["truth"], [file_sha256(path) for path in labelled.paths]
    method = source_hashes("plan/audition.py", "runtime/network.py"), kaggle_machine().instruction_set
    for models in zip(export_run(run, data, "f32"), export_run(run, data, "int8"), strict=True):
        key = fingerprint([model.name for model in models], evidence, method)
        folder = cached_folder("auditions", key, partial(_audition, request | {"models": models}))
        auditions.append(read_json(Audition, folder / AUDITION_FILE))
        if fault := auditions[-1].fault:
            raise Int8Refused(fault)
    return auditions


def _audition(request: dict[str, Any], folder: Path) -> None:
    try:
        write_json(
            folder / AUDITION_FILE, Audition.model_validate_json(ask_capped_python("kit.plan.audition", request))
        )
    except KitError as error:
        raise Int8Refused("OpenVINO could not run it; its error is above") from error
