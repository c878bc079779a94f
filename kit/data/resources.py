"""Where the kit's own files lie: shipped recipes, competitions and template, and the user's state and cache."""

import os
from pathlib import Path

import platformdirs

from kit.data.typed import with_slashes
from kit.runtime.errors import InputError
from kit.runtime.files import file_sha256, reachable

STATE_FOLDER = Path(".birdclef")
PACKAGE = Path(__file__).parents[1]
# The wheel carries these folders inside the package; a checkout has them beside it.
SHIPPED = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent


def find_toml(name_or_path: str, shipped_folder: str, base: Path = Path()) -> Path:
    """A shipped file by its name, or the user's own by a path from `base`."""
    shipped = {path.stem: path for path in (SHIPPED / shipped_folder).glob("*.toml")}
    path = shipped.get(name_or_path, base / with_slashes(name_or_path))
    if not reachable(path).is_file():
        names = ", ".join(sorted(shipped))
        raise InputError(f"{path}: no such file or shipped name. Give a TOML file's path, or one of: {names}.")
    return path


def source_hashes(*names: str) -> list[str]:
    """Of the kit's own modules, for the key of something cached that they made."""
    return [file_sha256(PACKAGE / name) for name in names]


def runtime_hashes() -> list[str]:
    """The same for all the code that decides a score."""
    return source_hashes(*sorted(f"runtime/{path.name}" for path in PACKAGE.glob("runtime/*.py")))


def file_stamp(path: Path) -> tuple[str, int, int]:
    """For the key of something cached from a file that is too large to hash each time."""
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns


def cache_folder() -> Path:
    return Path(os.environ.get("BIRDCLEF_CACHE") or platformdirs.user_cache_path("birdclef-kit")).absolute()
