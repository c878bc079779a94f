"""The entry point: messages to stderr, and exit codes."""

import json
import logging
import sys

from kit.cli.commands import app
from kit.cli.output import is_first_process
from kit.runtime.errors import InputError, KitError

INTERRUPTED = 130


class ConsoleHandler(logging.Handler):
    """Prints through the progress bars' console, so that a message lands above a bar and not across it."""

    def emit(self, record: logging.LogRecord) -> None:
        from kit.data.progress import console

        console.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)


def main() -> None:
    log = logging.getLogger("kit")
    log.handlers, log.propagate = [ConsoleHandler()], False
    log.setLevel(logging.INFO)
    if not is_first_process():
        from kit.data.progress import console

        console.quiet = True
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
