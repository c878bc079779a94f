"""The weights that a run starts from: another run's, or a file of the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kit.data.recording import Recording, archive_id
from kit.runtime.errors import InputError
from kit.runtime.files import file_sha256
from kit.train.run import FOLDS_FILE, Run, open_run


@dataclass(frozen=True)
class Start:
    path: Path
    run: Run | None

    @property
    def id(self) -> str:
        return self.run.id if self.run else file_sha256(self.path)

    def heard(self, fold: int, recordings: Sequence[Recording]) -> set[str]:
        """The filenames of those that this fold's first weights were trained on, as far as can be told."""
        if not self.run:
            return set()
        folds = self.run.table(FOLDS_FILE)["fold"]
        names = set(folds.index[folds != fold % len(self.run.record.weights)])
        ids = set(map(archive_id, names)) - {""}
        return {each.filename for each in recordings if each.filename in names or each.archive_id in ids}


def open_start(path: Path) -> Start:
    if (run := open_run(path) if path.is_dir() else None) and run.record.outside:
        raise InputError(f"{path}: an outside model has no weights to start from. Use it in distill.embeddings.")
    return Start(path, run)
