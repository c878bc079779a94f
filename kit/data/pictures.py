"""Figures, drawn without a screen. matplotlib is imported late, because it is slow to import."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from kit.runtime.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width_in: float, height_in: float) -> Figure:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"text.parse_math": False, "font.size": 9})  # a name may hold dollar signs
    return Figure((width_in, height_in), layout="constrained")


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower())


def data_url(figure: Figure) -> str:
    """For a page that needs no other file."""
    figure.savefig(image := BytesIO(), format="png", dpi=120)
    return f"data:image/png;base64,{b64encode(image.getvalue()).decode()}"
