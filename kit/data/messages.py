"""The kit's log on stderr, and keeping libraries' own out of it."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout


class ConsoleHandler(logging.Handler):
    """Prints through the progress bars' console, so that a message lands above a bar and not across it."""

    def emit(self, record: logging.LogRecord) -> None:
        from kit.data.progress import console

        console.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)


def show_messages(is_wanted: bool = True) -> None:
    log = logging.getLogger("kit")
    log.handlers, log.propagate = [ConsoleHandler()], False
    log.setLevel(logging.INFO)
    if not is_wanted:
        from kit.data.progress import console

        console.quiet = True


@contextmanager
def third_party_silenced() -> Iterator[None]:
    """For a library that warns of its own internals, or draws bars of its own where `--json` puts its result."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # torch's handlers hold on to the real stderr
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
