"""A campaign's folder: its groups and signs, a frozen copy of the build, and a copy of its entries in the ledger."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from kit.data.documents import Artefact, read_json, write_json, write_text
from kit.data.staging import staged_folder
from kit.plan.plan import relative_path
from kit.probe.groups import Groups
from kit.runtime.errors import InputError, KitError
from kit.runtime.files import reachable
from kit.ship.build import BUILD_FILE, NOTEBOOK_FILE, Build, copy_build, open_build
from kit.ship.ledger import Entry, Ledger
from kit.ship.notebook import with_signs

CAMPAIGN_FILE = "campaign.json"
BUILD_FOLDER = "build"
PLOT_FILES = {"public": "report.png", "private": "report-private.png"}


class CampaignRecord(Artefact):
    groups: Groups
    signs: list[list[Literal[-1, 0, 1]]]  # of each group, in each submission
    notebook_sha256: str  # of the plain submission
    notebooks: list[str]  # the same for each submission

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len(self.signs) != len(self.notebooks) or any(len(row) != len(self.groups) for row in self.signs):
            raise ValueError("its groups, signs and notebooks do not match; plan the campaign again")
        return self


@dataclass(frozen=True)
class Campaign:
    folder: Path
    record: CampaignRecord

    @cached_property
    def build(self) -> Build:
        return open_build(self.folder / BUILD_FOLDER)

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.record.groups.values()))

    def entries(self, ledger: Ledger) -> list[Entry]:
        """Oldest first. The campaign's own copies make its report the same from any working directory."""
        wanted = {self.record.notebook_sha256, *self.record.notebooks}
        by_tag = {
            e.tag: e
            for source in (Ledger(self.folder), ledger)
            for e in source.entries()
            if e.notebook_sha256 in wanted
        }
        return sorted(by_tag.values(), key=lambda entry: entry.created)

    def signs_of(self, entry: Entry) -> Sequence[int]:
        probes = dict(zip(self.record.notebooks, self.record.signs, strict=True))
        return probes.get(entry.notebook_sha256, [1] * len(self.record.groups))

    def attempts(self, entries: Sequence[Entry]) -> list[list[Entry]]:
        """For each submission, those that were spent on it. The plain build serves for all +1, unless it failed."""
        spent = [entry for entry in entries if entry.is_spent and (entry.probe_of or entry.state != "failed")]
        return [[entry for entry in spent if self.signs_of(entry) == signs] for signs in self.record.signs]

    def keep_entries(self, ledger: Ledger) -> None:
        for entry in self.entries(ledger):
            Ledger(self.folder).record(entry)

    @contextmanager
    def submission(self, number: int) -> Iterator[Build]:
        """The build with only its notebook changed. Even with every sign +1, that makes it fail if it is cut short."""
        text = signed_notebook(self.build, self.record.groups, self.record.signs[number])
        if text_sha256(text) != self.record.notebooks[number]:
            raise KitError(f"{self.folder}: has been changed since it was planned. Restore it, or plan a new campaign.")
        with tempfile.TemporaryDirectory(prefix="birdclef-") as scratch:
            copy_build(self.build, folder := Path(scratch))
            write_text(folder / NOTEBOOK_FILE, text)
            write_json(
                folder / BUILD_FILE, self.build.record.model_copy(update={"probe_of": self.record.notebook_sha256})
            )
            yield open_build(folder)


def signed_notebook(build: Build, groups: Groups, signs: Sequence[int]) -> str:
    by_class = {name: sign for own, sign in zip(groups.values(), signs, strict=True) for name in own}
    return with_signs(build.notebook.read_bytes().decode(), by_class)


def text_sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def open_campaign(folder: Path) -> Campaign:
    if not reachable(folder / CAMPAIGN_FILE).is_file():
        raise InputError(
            f"{folder}: not a campaign, since it has no {CAMPAIGN_FILE}. Make one with `birdclef probe plan`."
        )
    return Campaign(folder, read_json(CampaignRecord, folder / CAMPAIGN_FILE))


def write_campaign(
    build: Build, groups: Groups, signs: list[list[int]], data_root: Path, out: Path, ledger: Ledger
) -> Campaign:
    """In the place of an earlier one that has spent nothing. The same campaign is left as it is."""
    notebooks = [text_sha256(signed_notebook(build, groups, row)) for row in signs]
    record = CampaignRecord.model_validate(
        {"groups": groups, "signs": signs, "notebook_sha256": build.notebook_sha256, "notebooks": notebooks}
    )
    if (out / CAMPAIGN_FILE).is_file():
        if (earlier := open_campaign(out)).record == record:
            return earlier
        if any(entry.probe_of for entry in earlier.entries(ledger)):
            raise InputError(f"{out}: holds another campaign, which has begun. Choose another --out.")
    own = (
        (CAMPAIGN_FILE, BUILD_FOLDER, *PLOT_FILES.values(), Ledger(out).folder.name)
        if (out / CAMPAIGN_FILE).is_file()
        else ()
    )
    if out.is_file() or any(path.name not in (*own, ".DS_Store") for path in out.glob("*")):
        raise InputError(f"{out}: holds other files than a campaign's. Choose a new or empty folder for --out.")
    with staged_folder(out) as draft:
        copy_build(build, draft / BUILD_FOLDER)
        places = {"plan": build.recorded_path(build.record.plan), "data": data_root}
        moved = {key: relative_path(path, out / BUILD_FOLDER) for key, path in places.items()}
        write_json(draft / BUILD_FOLDER / BUILD_FILE, build.record.model_copy(update=moved))
        write_json(draft / CAMPAIGN_FILE, record)
    return open_campaign(out)
