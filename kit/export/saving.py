"""Writing an OpenVINO model."""

import errno
from pathlib import Path
from typing import Any

from kit.runtime.network import import_openvino, openvino_core


def save_graph(graph: Any, path: Path) -> None:
    """In float32. It is read back, since OpenVINO does not notice a disk that fills with its last bytes."""
    try:
        import_openvino().save_model(graph, path, compress_to_fp16=False)
        openvino_core().read_model(path)
    except RuntimeError as error:
        cause = f"OpenVINO could not write it, as on a full disk ({str(error).strip().splitlines()[-1]})"
        raise OSError(errno.ENOSPC, cause, str(path)) from error
