"""The gate: whether a model may run in INT8."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import pandas as pd

from kit.data.documents import Document, fingerprint, read_json, write_json
from kit.data.folder import DataFolder
from kit.data.resources import source_hashes
from kit.data.staging import cached_folder
from kit.export.models import Int8Refused, export_run
from kit.plan.machine import ask_capped_python, kaggle_machine
from kit.runtime.agreement import MIN_AGREEMENT, evenly_spaced
from kit.runtime.rows import row_stem
from kit.train.run import Run

MAX_AUC_LOSS = 0.003
MIN_SPEED_UP = 1.05
LABELLED_FILES = 24
AUDITION_FILE = "audition.json"


class Audition(Document):
    """How a model in INT8 compares with its original, without VNNI and on audio that calibration did not hear."""

    agreement: float
    speed_up: float
    auc_losses: list[float]  # by class; empty without labelled soundscapes

    @property
    def fault(self) -> str | None:
        if self.agreement < MIN_AGREEMENT:
            return f"its ranking agrees with float32's to {self.agreement:.4f}, where {MIN_AGREEMENT} is needed"
        if len(self.auc_losses) > 1:
            # A few labelled windows move an AUC by chance, so they refuse only a loss that is beyond their noise.
            loss, error = fmean(self.auc_losses), stdev(self.auc_losses) / math.sqrt(len(self.auc_losses))
            if loss > max(MAX_AUC_LOSS, 2 * error):
                return f"it loses {loss:.4f} AUC on the labelled soundscapes, where {MAX_AUC_LOSS} is allowed"
        return None


def pass_gate(run: Run, data: DataFolder) -> list[Audition]:
    """The audition of each of the run's models. Raises unless all keep their score."""
    auditions = []
    for pair in zip(export_run(run, data, "f32"), export_run(run, data, "int8"), strict=True):
        auditions.append(audition(pair, data))
        if fault := auditions[-1].fault:
            raise Int8Refused(fault)
    return auditions


def audition(models: Sequence[Path], data: DataFolder) -> Audition:
    """Of an original and its INT8 form. It is kept in the cache."""
    (calibration, audio), labelled = data.int8_audio, data.labelled_soundscapes()
    paths = (
        evenly_spaced([path for path in labelled.paths if path not in calibration], LABELLED_FILES) if labelled else []
    )
    truth, stems = labelled.truth if labelled else pd.DataFrame(columns=data.classes), {path.stem for path in paths}
    truth = truth.loc[[row_stem(row) in stems for row in truth.index]]
    request = {"models": models, "audio": audio, "labelled": paths, "truth": truth.to_dict("split")}
    code = source_hashes("plan/audition.py", "runtime/agreement.py"), kaggle_machine().instruction_set
    key = fingerprint([model.name for model in models], request["truth"], code)
    return read_json(Audition, cached_folder("auditions", key, partial(_audition, request)) / AUDITION_FILE)


def _audition(request: dict[str, Any], folder: Path) -> None:
    write_json(folder / AUDITION_FILE, Audition.model_validate_json(ask_capped_python("kit.plan.audition", request)))
