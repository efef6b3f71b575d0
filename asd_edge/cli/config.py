"""`--config FILE`: the command's options as TOML. The command line wins."""

import glob
from collections.abc import Mapping
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from asd_edge.cli.common import PATH
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError

CAMERA_TABLES = "camera tables"  # in the context's `meta`: each table's values, by the name of their option

_NUMBER_LISTS = ("crop", "line", "zone")
# The option whose values each key of a [[camera]] table takes.
_CAMERA_KEYS = {
    "classes": "only",
    **{key: key for key in ("threshold", "crop", "tiles", "fps", "frame-size")},
    **{key: key for key in ("line", "zone", "dwell", "max-inside", "blur")},
}


def load_config(context: click.Context, option: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    import msgspec

    from asd_runtime.common.files import read_text

    try:
        table = msgspec.toml.decode(read_text(path, limits.SETTINGS_BYTES))
    except (msgspec.DecodeError, RecursionError) as error:
        raise AsdError(
            f"{path} is not valid TOML: {error}", 'Write one setting per line, as in source = "a.mp4".'
        ) from error
    options = {each.opts[-1].removeprefix("--"): each for each in context.command.params if each.expose_value}
    cameras = _take_camera_tables(table)
    if isinstance(table.get("classes"), list):
        raise AsdError(
            f"{path} gives 'classes' a list, and outside a [[camera]] table that is the class library's file",
            "Give the names to 'add-class' or 'only'.",
        )
    context.default_map = _values(table, options, path)

    camera_options = {key: options[name] for key, name in _CAMERA_KEYS.items()}
    camera_options |= {key: click.Option([f"--{key}"]) for key in ("name", "source")}
    context.meta[CAMERA_TABLES] = [_values(camera, camera_options, path) for camera in cameras]
    if not all("source" in camera for camera in context.meta[CAMERA_TABLES]):
        raise AsdError(f"{path} has a [[camera]] table with no source", 'Add one, as in source = "rtsp://camera/a".')


def _take_camera_tables(table: dict[str, Any]) -> list[dict[str, Any]]:
    """`camera` may also be a camera's number, as on the command line. That is left in the table."""
    cameras = table.get("camera")
    if isinstance(cameras, dict):  # [camera], written for a single one
        return [table.pop("camera")]
    if isinstance(cameras, list) and all(isinstance(camera, dict) for camera in cameras):
        return table.pop("camera")
    return []


def _values(table: Mapping[str, object], options: Mapping[str, click.Parameter], path: Path) -> dict[str, Any]:
    """A table's values as their options would give them, by each option's name."""
    values = {}
    for key, value in table.items():
        if not (parameter := options.get(key.replace("_", "-"))):
            nearest = get_close_matches(key.lower(), options, n=1, cutoff=0)[0]
            cure = f"Did you mean {nearest!r}?"
            if "name" in options:
                cure += f" A [[camera]] table takes {', '.join(options)}. Other settings go above the first table."
            raise AsdError(f"{path} has the unknown key {key!r}", cure)
        entries = _entries(str(parameter.name), value)
        is_plain = all(isinstance(entry, str | int | float | date) for entry in entries)
        if not is_plain or (len(entries) != 1 and not parameter.multiple):
            wanted = "a value or a list of values" if parameter.multiple else "one value"
            raise AsdError(
                f"{path} gives {key!r} a value of the wrong kind", f"Give it {wanted}, as on the command line."
            )
        texts = [_located(parameter, str(entry), path.parent) for entry in entries]
        try:
            converted = [parameter.type.convert(text, parameter, None) for text in texts]
        except click.BadParameter as error:
            raise AsdError(f"{path} gives {key!r} a wrong value: {error.message}", "Correct it.") from error
        values[str(parameter.name)] = converted if parameter.multiple else converted[0]
    return values


def _entries(name: str, value: object) -> list[object]:
    """A list stands for a repeated option, but `crop = [0, 0, 640, 360]` is one value."""
    if not isinstance(value, list):
        return [value]
    if name not in _NUMBER_LISTS:
        return value
    if value and all(isinstance(entry, int | float) for entry in value):
        value = [value]
    return [",".join(map(str, entry)) if isinstance(entry, list) else entry for entry in value]


def _located(parameter: click.Parameter, text: str, folder: Path) -> str:
    """Paths are relative to the file, since a service's working folder is not the user's."""
    if parameter.type is PATH and text != "-" and not text.startswith("~"):
        return str(folder / text)
    if parameter.name != "source" or len(text) >= 255:
        return text
    is_there = (folder / text).exists() or any(glob.iglob(text, root_dir=folder, recursive=True))  # noqa: PTH207
    return str(folder / text) if is_there else text
