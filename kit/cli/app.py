"""The entry point: messages to stderr, and exit codes."""

import errno
import gc
import io
import json
import os
import sys

from kit.cli.commands import app
from kit.cli.output import is_first_process
from kit.data.messages import show_messages
from kit.runtime.errors import InputError, KitError
from kit.runtime.files import WRITE_FAULTS

INTERRUPTED = 130


def explained(error: OSError) -> KitError:
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if error.errno in WRITE_FAULTS:
        return KitError(f"{cause}. Make room, and repeat the command: what was finished is kept.")
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        return InputError(f"{cause}. Change its permissions, or use another folder. BIRDCLEF_CACHE moves the cache.")
    return KitError(f"{cause}. Check the path, and repeat the command.")


def main() -> None:
    gc.set_threshold(50_000)  # or looking for cycles among the libraries' objects, as they load, slows every start
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's encoding lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.pop("MPLBACKEND", None)  # a notebook names its own, which matplotlib refuses in another environment
    show_messages(is_first_process())
    try:
        app(prog_name="birdclef")
    except (KitError, OSError) as raised:
        error = explained(raised) if isinstance(raised, OSError) and raised.strerror else raised
        print(f"Error: {error}", file=sys.stderr)
        if "--json" in sys.argv and is_first_process():
            print(json.dumps({"error": str(error)}))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as stop:
        if stop.code == INTERRUPTED and "--json" in sys.argv:
            print(json.dumps({"error": "Interrupted"}))
        raise
