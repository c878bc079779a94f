"""A build's folder: a Kaggle dataset, the notebook that runs it, and a record of both."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kit.data.competition import Competition
from kit.data.documents import Artefact, Document, read_json
from kit.plan.post import ResolvedPost
from kit.runtime.errors import InputError, KitError
from kit.runtime.files import file_sha256, reachable
from kit.runtime.mounts import MANIFEST_FILE, dataset_parts, verify_dataset

BUILD_FILE = "build.json"
NOTEBOOK_FILE = "notebook.ipynb"
DATASET_FOLDER = "dataset"


class BuiltMember(Document):
    run: str
    model: str  # its folder in the dataset
    weight: float
    original: str | None = None  # for a model in INT8, the folder of the float32 one that it is checked against
    shifted: bool = False
    trees: str | None = None  # the folder of those that rescore it
    run_id: str | None = None  # builds from before 0.4.0 have neither of these
    setting: str | None = None


class BuildRecord(Artefact, ResolvedPost):
    competition: Competition
    classes: list[str]
    members: list[BuiltMember]
    manifest_sha256: str
    has_wheels: bool
    spans_datasets: bool = False  # whether its notebook finds a part in any attached dataset, as since 0.3.0
    takes_signs: bool = False  # whether its notebook can probe, as since 0.4.0
    probe_of: str | None = None  # in a probe, the hash of the plain notebook
    plan: str  # both from the build's folder
    data: str
    sources: str  # a fingerprint of all that went in


@dataclass(frozen=True)
class Build:
    folder: Path
    record: BuildRecord
    copy: Path | None = None  # where the files are read from in place of `folder`

    @property
    def notebook(self) -> Path:
        return (self.copy or self.folder) / NOTEBOOK_FILE

    @property
    def dataset(self) -> Path:
        return (self.copy or self.folder) / DATASET_FOLDER

    @cached_property
    def notebook_sha256(self) -> str:
        return file_sha256(self.notebook)

    def dataset_files(self) -> dict[str, int]:
        """The size of the manifest and of each file that it lists."""
        names = [MANIFEST_FILE, *(name for hashes in dataset_parts(self.dataset).values() for name in hashes)]
        return {name: (self.dataset / name).stat().st_size for name in names}

    def recorded_path(self, stored: str) -> Path:
        return (self.folder / stored).resolve()

    def verify(self) -> None:
        for path in (self.notebook, self.dataset / MANIFEST_FILE):
            if not path.is_file():
                raise KitError(f"{path}: missing from the build. Build again.")
        if file_sha256(self.dataset / MANIFEST_FILE) != self.record.manifest_sha256:
            raise KitError(f"{self.dataset / MANIFEST_FILE}: its hash has changed since the build. Build again.")
        verify_dataset(self.dataset)


def copy_build(build: Build, folder: Path) -> Build:
    """The notebook and the manifest's files, and no strays."""
    for name in [NOTEBOOK_FILE, *(f"{DATASET_FOLDER}/{name}" for name in build.dataset_files())]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(build.folder / name, folder / name)
    if (copy := replace(build, copy=folder)).notebook_sha256 != build.notebook_sha256:
        raise KitError(f"{build.folder}: was built again just now, and nothing was submitted. Repeat the command.")
    copy.verify()
    return copy


@contextmanager
def snapshot(build: Build, folder: Path) -> Iterator[Build]:
    """A copy that building the next plan cannot change."""
    try:
        yield copy_build(build, folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def is_build(folder: Path) -> bool:
    return reachable(folder / BUILD_FILE).is_file()


def open_build(folder: Path) -> Build:
    if not is_build(folder):
        raise InputError(f"{folder}: not a build, since it has no {BUILD_FILE}. Make one with `birdclef build`.")
    return Build(folder, read_json(BuildRecord, folder / BUILD_FILE))
