"""What commands write to standard error."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import click

from dayzero.errors import InputError, escape_control_characters


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from dayzero.runtime.progress import suspend_progress_bars

        with suspend_progress_bars():
            click.echo(escape_control_characters(record.getMessage()), err=True)


def configure_logging() -> None:
    """Send the package's log, from the level INFO, to standard error."""
    logger = logging.getLogger("dayzero")
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.INFO)


@contextmanager
def report_errors(*error_types: type[Exception]) -> Iterator[None]:
    """Report an `InputError`, an `OSError` or one of `error_types` with no traceback."""
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly when standard output is closed.
    except Exception as error:
        if type(error).__name__ == "KedroPythonVersionWarning":  # Importing its class raises it.
            raise click.ClickException(
                "Projects need Python 3.14 or 3.15, since Kedro does not run on this one yet. "
                "Commands that are given --catalogue or --load work here."
            ) from None
        cause: BaseException | None = error
        while cause and not isinstance(cause, InputError):
            cause = cause.__cause__  # Kedro wraps what a dataset raises.
        if cause is None and not isinstance(error, (OSError, *error_types)):
            raise
        raise click.ClickException(
            escape_control_characters(re.sub(r"\s*\n\s*", " ", str(cause or error)))
        ) from None
