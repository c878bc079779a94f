"""The kit's log, on stderr."""

import logging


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
