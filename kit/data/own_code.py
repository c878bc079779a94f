"""The user's own Python, named as `module:callable`."""

import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from kit.runtime.errors import InputError, KitError, describe_error
from kit.runtime.own_post import run_as_module


def is_callable_name(text: str) -> bool:
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+", text)) and not text.startswith("hf_hub:")


def _require_callable_name(text: str) -> str:
    if not is_callable_name(text):
        raise ValueError(f"{text!r} is not module:callable. For a function `idea` in ideas.py, write ideas:idea")
    return text


CallableName = Annotated[str, AfterValidator(_require_callable_name)]


def module_of(name: str) -> str:
    return name.partition(":")[0]


def module_file(name: str) -> str:
    return f"{module_of(name).replace('.', '/')}.py"


def source_path(name: str, folder: Path = Path()) -> Path:
    """The module's file: in `folder`, or else an installed one."""
    if module_of(name).endswith(".py"):
        raise InputError(f"{name}: names a file. For a function `idea` in ideas.py, write ideas:idea.")
    if (path := folder / module_file(name)).is_file():
        return path
    with blamed_on(name):
        found = importlib.util.find_spec(module_of(name))
    if not (found and found.origin and found.origin.endswith(".py")):
        raise InputError(f"{name}: there is no {path.absolute()}, and no such module is installed. Correct the name.")
    return Path(found.origin)


def load_callable(name: str, folder: Path = Path()) -> Callable[..., Any]:
    """From its file as it is now, and never from an earlier import, since two runs may hold two versions of it."""
    path, attribute = source_path(name, folder), name.partition(":")[2]
    alias, package = f"own_{module_of(name).replace('.', '_')}", module_of(name).rpartition(".")[0]
    if str(Path.cwd()) not in sys.path:  # for the files beside it, and last, so that none hides a library
        sys.path.append(str(Path.cwd()))
    with blamed_on(name):
        module = run_as_module(alias, path.read_bytes(), str(path), package)
    if not callable(found := getattr(module, attribute, None)):
        raise InputError(f"{name}: {path} has no function or class named {attribute}. Correct the name.")
    return found


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except KitError:
        raise
    except Exception as error:
        raise InputError(f"{name}: {describe_error(error)}. Correct it, or its name.") from error
