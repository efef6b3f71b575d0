"""The doctor's findings as one file to attach to a bug report."""

import getpass
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from asd_edge.doctor.finding import Finding
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import replacing
from asd_runtime.common.redaction import redact

_FIRST_LINE = "asd-edge doctor"


def check_report_path(path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(_FIRST_LINE)) != _FIRST_LINE.encode():
                raise AsdError(f"{path} exists and is not an earlier report", "Give --report another path.")


def write_report(findings: Sequence[Finding], path: Path) -> None:
    """No setting, class or variable of the environment is read, and the user's name is taken out of paths."""
    system = f"{platform.system()} {platform.release()} {platform.machine()}, Python {platform.python_version()}"
    packages = sorted({f"{each.name}=={each.version}" for each in metadata.distributions()}, key=str.lower)
    text = "\n".join([_FIRST_LINE, system, "", *map(str, findings), "", *packages, ""])
    text = re.sub(re.escape(str(Path.home())) + r"(?=[/\\])", "~", redact(text))
    with suppress(KeyError, OSError):  # A container's user may have no name.
        text = re.sub(rf"(?<=[/\\]){re.escape(getpass.getuser())}(?=[/\\])", "USER", text)
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", "replace")
