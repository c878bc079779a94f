"""A competition's data, from Kaggle into a folder."""

import logging
import shutil
import zipfile
import zlib
from functools import partial
from pathlib import Path

from kit.data.competition import Competition
from kit.data.progress import track, watching_size
from kit.data.staging import exclusively
from kit.runtime.errors import InputError, KitError
from kit.ship.kaggle_board import require_entered
from kit.ship.kaggle_client import read, sign_in

log = logging.getLogger(__name__)

WORK_FOLDER = ".download"
DOWNLOAD_PATIENCE_S = 48 * 3600


def download_competition(competition: Competition, folder: Path) -> bool:
    """Whether there was anything to do. The sample submission arrives last, so half a folder never passes for whole."""
    work, sample = folder / WORK_FOLDER, folder / competition.layout.sample
    with exclusively(f"downloading to {folder.resolve()}"):
        if sample.is_file():
            return False
        if folder.is_file() or (any(folder.glob("[!.]*")) and not work.is_dir()):
            raise InputError(f"{folder}: holds other files. Give --data a new or empty folder.")
        require_entered(api := sign_in(), competition.slug)
        work.mkdir(parents=True, exist_ok=True)
        log.info("Downloading %s. It is safe to stop: the same command resumes.", competition.slug)
        archive = work / f"{competition.slug}.zip"
        request = partial(api.competition_download_files, competition.slug, str(work), quiet=True)
        with watching_size(archive):
            read(f"Downloading {competition.slug}", request, transfer_s=DOWNLOAD_PATIENCE_S)
        unpacked = _unpack(archive, work / "unpacked")
        if not (unpacked / competition.layout.sample).is_file():
            raise KitError(f"{archive}: holds no {competition.layout.sample}. Check the competition's layout.")
        for path in sorted(unpacked.iterdir(), key=lambda path: path.name == sample.name):
            if not (folder / path.name).exists():
                path.rename(folder / path.name)
        shutil.rmtree(work)
    return True


def _unpack(archive: Path, target: Path) -> Path:
    shutil.rmtree(target, ignore_errors=True)
    try:
        with zipfile.ZipFile(archive) as files:
            needed, free = sum(member.file_size for member in files.infolist()), shutil.disk_usage(archive).free
            if needed > free:
                raise KitError(
                    f"{archive}: needs {needed / 1e9:.1f} GB to unpack, and {free / 1e9:.1f} GB are free. "
                    "Make room, and repeat the command."
                )
            for member in track(files.infolist(), "Unpacking"):
                files.extract(member, target)
    except (zipfile.BadZipFile, zlib.error) as error:
        archive.unlink()
        raise KitError(f"{archive}: arrived damaged ({error}). Repeat the command to download it again.") from error
    return target
