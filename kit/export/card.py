"""The card that describes an outside model: a TOML file that the user writes."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt

from kit.data.documents import Document, read_toml
from kit.data.own_code import is_callable_name
from kit.data.typed import UserPath, read_text
from kit.runtime.waves import LONGEST_PART_S, WaveSpec


class Card(Document):
    model: str  # an ONNX file, or module:callable
    names: UserPath
    rate_hz: int = Field(ge=1000, le=384_000)
    window_s: float = Field(ge=0.1, le=LONGEST_PART_S)
    scores: NonNegativeInt | str | None = None  # an output's number or name
    embeddings: NonNegativeInt | str | None = None
    activation: Literal["sigmoid", "softmax", "none"] = "sigmoid"
    synonyms: dict[str, str] = Field(default={})
    by_genus: bool = False
    heard_soundscapes: bool = False

    @property
    def wave(self) -> WaveSpec:
        return WaveSpec(self.rate_hz, self.window_s)

    def read_names(self) -> list[str]:
        """Without a first column that counts the lines."""
        lines = read_text(self.names).strip().splitlines()
        return [
            re.sub(rf"^({place - 1}|{place}|{place + 1})[,;\t](?=\D)", "", line).strip()
            for place, line in enumerate(lines)
        ]


def read_card(path: Path) -> Card:
    """With its paths starting from the working directory."""
    card = read_toml(Card, path)
    model = card.model if is_callable_name(card.model) else str(path.parent / Path(card.model).expanduser())
    return card.model_copy(update={"model": model, "names": path.parent / card.names})
