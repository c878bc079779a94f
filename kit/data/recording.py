"""A training recording, and the stretches of it that count."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Span(NamedTuple):
    """Samples at 32 kHz, and their weight against the recording's other spans."""

    start: int
    end: int
    weight: float = 1.0


@dataclass(frozen=True)
class Recording:
    filename: str  # as in the metadata; a stem is no key, since one id can sit in two species' folders
    path: Path
    primary: str
    secondary: tuple[str, ...]
    author: str  # empty when unknown
    samples: int
    weight: float = 1.0
    place: tuple[float, float] | None = None  # latitude and longitude
    rating: float | None = None  # up to 5
    archive_id: str = ""  # such as XC134896
    is_extra: bool = False  # from outside the competition's folder
    cleaned: tuple[Span, ...] = ()  # what is left of it, if parts were cut or reweighted

    @property
    def spans(self) -> tuple[Span, ...]:
        """Training hears these joined end to end."""
        return self.cleaned or (Span(0, self.samples),)

    @property
    def kept_samples(self) -> int:
        return sum(span.end - span.start for span in self.spans)
