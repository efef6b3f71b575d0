"""The options that every `asd-edge` command takes, before or after its name."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from asd_edge.cli.common import PATH
from asd_runtime.inference.backends.table import PRECISION_CHOICES, backend_choices

if TYPE_CHECKING:
    from asd_edge.settings import ModelSettings

_OPTIONS = [
    click.option("--model", type=PATH, help="A bundle.  [default: OWL-ViT B/32, fetched on first use]"),
    click.option("--classes", type=PATH, help="The class library's file.  [default: the user's own]"),
    click.option("--backend", type=click.Choice(backend_choices()), help="[default: auto]"),
    click.option(
        "--precision",
        type=click.Choice(PRECISION_CHOICES),
        help="fastest times TensorRT's INT8 against FP16, and remembers.  [default: the bundle's or back end's]",
    ),
]


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and calls the command with a function that gives them as one `ModelSettings`."""

    @wraps(command)
    def with_settings(**options: Any) -> None:
        outer = click.get_current_context().find_root().params
        given = {name: options.pop(name) or outer[name] for name in ("model", "classes", "backend", "precision")}
        command(lambda: _settings(given), **options)

    decorated: Callable[..., None] = with_settings
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _settings(given: dict[str, Any]) -> "ModelSettings":
    from asd_edge.settings import ModelSettings

    return ModelSettings(**{name: value for name, value in given.items() if value is not None})


Model = Callable[[], "ModelSettings"]


tiles_option = click.option(
    "--tiles",
    metavar="auto|off|COLUMNSxROWS",
    default="auto",
    show_default=True,
    help="Closer views, for small objects. `auto` takes them only where they find more.",
)
