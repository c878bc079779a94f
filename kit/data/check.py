"""A report on a competition folder, read as training would read it."""

from dataclasses import dataclass

from kit.data.catalogue import Catalogue
from kit.data.folder import DataFolder
from kit.data.screening import screen
from kit.data.weights import group_by_recordings
from kit.runtime.audio import RATE_HZ, UnreadableAudio, list_audio
from kit.runtime.errors import InputError


@dataclass(frozen=True)
class FolderReport:
    classes: int
    recordings: int
    usable_recordings: int
    hours: float
    authors: int
    per_class: dict[str, int]
    groups: dict[str, int]  # species, by their range of recordings
    soundscapes: dict[str, int]
    labelled_windows: int
    problems: list[str]  # what the kit would leave out or stop at
    notes: list[str]  # what is normal in real competitions, but worth knowing

    def describe_groups(self) -> str:
        return "Species by their recordings: " + ", ".join(f"{n} with {name}" for name, n in self.groups.items())


def check_folder(data: DataFolder, catalogue: Catalogue) -> FolderReport:
    layout, problems, notes, labelled = data.competition.layout, list(catalogue.problems), list(catalogue.notes), None
    try:
        labelled = data.labelled_soundscapes
    except InputError as error:
        problems.append(str(error))
    soundscapes = {name: list_audio(data.root / name) for name in [layout.test, *layout.soundscapes]}
    for name, paths in soundscapes.items():
        problems += [str(each) for each in screen(paths, data.root / name) if isinstance(each, UnreadableAudio)]
    if not catalogue.rows_per_class:
        problems.append(f"{data.root / layout.metadata}: no rows. Add one for each recording.")
    if empty := sorted(set(data.classes) - {recording.primary for recording in catalogue.recordings}):
        notes.append(f"Classes without a usable recording of their own: {', '.join(empty)}")
    if catalogue.unknown_secondary:
        notes.append(f"Secondary labels that are no class: {', '.join(sorted(catalogue.unknown_secondary))}")
    own = [recording for recording in catalogue.recordings if not recording.is_extra]  # a note counts the others
    per_class = {name: catalogue.rows_per_class[name] for name in data.classes}
    return FolderReport(
        classes=len(data.classes),
        recordings=catalogue.rows_per_class.total(),
        usable_recordings=len(own),
        hours=sum(recording.samples for recording in own) / RATE_HZ / 3600,
        authors=len({recording.author for recording in own} - {""}),
        per_class=per_class,
        groups={name: len(species) for name, species in group_by_recordings(per_class).items()},
        soundscapes={name: len(paths) for name, paths in soundscapes.items()},
        labelled_windows=len(labelled.truth) if labelled else 0,
        problems=list(dict.fromkeys(problems)),
        notes=notes,
    )
