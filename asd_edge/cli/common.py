"""What the commands share: how they start, report and end."""

import io
import logging
import os
import re
import signal
import sys
import threading
import warnings
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from asd_runtime.common.errors import AsdError, PasswordRefusedError
from asd_runtime.common.redaction import redact

SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
PASSWORD_REFUSED = 77  # an exit status, on which the systemd unit does not start again
version_option = click.version_option(package_name="asd-edge", message="%(prog)s %(version)s")


class UserPath(click.Path):
    """A path, with `~` expanded even where no shell did it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(os.path.expanduser(value))  # noqa: PTH111  (Path.expanduser raises on an unknown user)


class Size(click.ParamType):  # type: ignore[type-arg]  # generic only in the newest click
    name = "WxH"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, int]:
        if isinstance(value, tuple):
            return value
        if not (match := re.fullmatch(r"\s*([1-9]\d{0,4})(?:\s*[xX×*,]\s*([1-9]\d{0,4}))?\s*", value)):
            self.fail(f"{value!r} is not a size such as 768x768.")
        return int(match[1]), int(match[2] or match[1])


class Moment(click.ParamType):  # type: ignore[type-arg]
    """A date and time, as UTC epoch seconds."""

    name = "TIME"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        from asd_runtime.common.times import parse_time

        try:
            return value if isinstance(value, float) else parse_time(value)
        except AsdError as error:
            self.fail(str(error))


PATH = UserPath()


class _Messages(logging.Handler):
    """Prints to standard error, above any progress bar or status line."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + self.format(record), file=sys.stderr)


def run(command: click.Command, name: str) -> None:
    """Run a command. Whatever the user can fix ends as one line on standard error and a non-zero exit."""
    # These libraries would print their own versions of failures that are reported properly here.
    for variable, value in (
        ("OPENCV_LOG_LEVEL", "SILENT"),
        ("OPENCV_FFMPEG_LOGLEVEL", "-8"),
        ("HF_HUB_VERBOSITY", "error"),
    ):
        os.environ.setdefault(variable, value)
    warnings.filterwarnings("ignore", "Image size .* could be decompression bomb")
    for package in ("asd_edge", "asd_export", "asd_runtime"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_Messages()], False
        logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # Windows would write a file or a pipe in its code page, which lacks most of the world's letters.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    # tqdm's own lock is for several processes. From Python 3.14 on, it starts a helper process that warns at Ctrl-C.
    tqdm.set_lock(threading.RLock())
    # Clean-up on SIGTERM is then the same as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(command.main(prog_name=name, standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        _fail(f"{redact(error.format_message())} See `{error.ctx.command_path if error.ctx else name} --help`.", 2)
    except click.Abort:
        # Every output is closed by now. A normal exit would wait for an engine build, which can take minutes.
        os._exit(130)
    except AsdError as error:
        status = PASSWORD_REFUSED if isinstance(error, PasswordRefusedError) else 1
        _fail(f"{redact(error.cause)}. {error.cure}", status)
    except OSError as error:
        where = f" ({redact(str(error.filename))})" if error.filename else ""
        _fail(f"{error.strerror or error}{where}. Check the path, its permissions and the free disk space.")


def _fail(message: str, status: int = 1) -> None:
    click.echo(f"error: {message}", err=True)
    sys.exit(status)
