"""Putting a finished bundle in place, and never an unfinished one."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asd_runtime.bundle.folder import MANIFEST, is_bundle
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import exclusively, fingerprint, sync
from asd_runtime.common.home import cache_folder


def check_replaceable(output: Path) -> None:
    """Only nothing, an empty folder, or a bundle with nothing else in it may be replaced."""
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    if not is_bundle(output):
        raise AsdError(f"{output} exists and is not a bundle", "Choose another --output.")
    own = {MANIFEST, *json.loads((output / MANIFEST).read_bytes()).get("checksums", ())}
    if others := sorted(path.name for path in output.iterdir() if path.name not in own):
        raise AsdError(f"The bundle {output} also holds {others[0]}", "Move that out, or choose another --output.")


@contextmanager
def staged(output: Path) -> Iterator[Path]:
    """Yield a hidden folder that becomes `output` if the block ends well. A killed export's is cleared by the next."""
    output = output.resolve()
    draft, old = (output.with_name(f".{output.name}.asd-{state}") for state in ("partial", "replaced"))
    with exclusively(cache_folder() / "locks" / fingerprint(str(output)), str(output)):
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            yield draft
            for path in (*draft.iterdir(), draft):
                sync(path)
            check_replaceable(output)
            if output.exists():
                output.rename(old)
            draft.rename(output)
            sync(output.parent)
            shutil.rmtree(old, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
