"""The entry point: messages to stderr, and exit codes."""

import json
import sys

from kit.cli.commands import app
from kit.cli.output import is_first_process
from kit.data.messages import show_messages
from kit.runtime.errors import InputError, KitError

INTERRUPTED = 130


def main() -> None:
    show_messages(is_first_process())
    try:
        app(prog_name="birdclef")
    except (KitError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        if "--json" in sys.argv and is_first_process():
            print(json.dumps({"error": str(error)}))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as stop:
        if stop.code == INTERRUPTED and "--json" in sys.argv:
            print(json.dumps({"error": "Interrupted"}))
        raise
