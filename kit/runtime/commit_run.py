"""The run that a push starts. It has no test audio and spends no submission, and only it shows a log."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from kit.runtime.agreement import COMPARED_WINDOWS, MAX_AUC_LOSS, compare_networks, sample_tiles, split_audio
from kit.runtime.errors import KitError
from kit.runtime.network import Network
from kit.runtime.workload import SPEED_LABEL, measure_speed

RECHECK_LIMIT = MAX_AUC_LOSS + 0.001  # so that another CPU's rounding does not fail a model that only just passed


def log_speed() -> None:
    print(SPEED_LABEL + json.dumps(measure_speed()), flush=True)


def recheck_int8(plan: dict[str, Any], networks: Mapping[str, Network], models: Mapping[str, Path], data: Path) -> None:
    """Compare each INT8 member with its float32 original on this CPU, which is not the one that it was planned on."""
    paths = cache(lambda: split_audio(data, plan["competition"]["layout"])[1])
    tiles = cache(lambda spec: sample_tiles(paths(), spec, COMPARED_WINDOWS))
    for entry in plan["members"]:
        if not entry["original"] or entry["shifted"]:
            continue
        quantized = networks[entry["model"]]
        if not (files_wmf := tiles(quantized.mel)):
            raise KitError(f"{entry['run']}: no usable audio to check its INT8 on. Check the competition's data.")
        loss = compare_networks(Network(models[entry["original"]], quantized.classes), quantized, files_wmf)
        finding = f"{entry['run']}: on this CPU and {len(files_wmf)} files, INT8 loses an estimated {loss:.4f} AUC"
        if loss > RECHECK_LIMIT:
            raise KitError(f"{finding}, where {RECHECK_LIMIT} is allowed. Plan with --precision f32, and build again.")
        print(finding, flush=True)
