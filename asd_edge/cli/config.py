"""`--config FILE`: the command's options as TOML. The command line wins."""

from difflib import get_close_matches
from pathlib import Path

import click

from asd_edge.cli.common import PATH
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError

_NUMBER_LISTS = ("crop", "line", "zone")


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
    defaults = {}
    for key, value in table.items():
        if not (parameter := options.get(key.replace("_", "-"))):
            nearest = get_close_matches(key.lower(), options, n=1, cutoff=0)[0]
            raise AsdError(f"{path} has the unknown key {key!r}", f"Did you mean {nearest!r}?")
        values = _entries(str(parameter.name), value)
        plain = all(isinstance(entry, str | int | float) for entry in values)
        if not plain or (len(values) != 1 and not parameter.multiple):
            wanted = "a value or a list of values" if parameter.multiple else "one value"
            raise AsdError(
                f"{path} gives {key!r} a value of the wrong kind", f"Give it {wanted}, as on the command line."
            )
        texts = [_located(parameter, str(entry), path.parent) for entry in values]
        try:
            for text in texts:
                parameter.type.convert(text, parameter, context)
        except click.BadParameter as error:
            raise AsdError(f"{path} gives {key!r} a wrong value: {error.message}", "Correct it.") from error
        defaults[str(parameter.name)] = texts if parameter.multiple else texts[0]
    context.default_map = defaults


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
    is_file = parameter.name == "source" and len(text) < 255 and (folder / text).exists()
    return str(folder / text) if is_file else text
