"""Class exports: one safetensors file of columns and names, with the example pictures too if it is a backup."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from logging import getLogger
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from asd_runtime.bundle.columns import Column, Kind
from asd_runtime.bundle.folder import Manifest
from asd_runtime.classes.storage.records import ClassRecord, WholeClass
from asd_runtime.classes.teaching.examples import Marks, StoredExample, digest_of
from asd_runtime.classes.teaching.lesson import Learnt
from asd_runtime.common import limits
from asd_runtime.common.arrays import Array
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import replacing
from asd_runtime.common.names import clean_name, name_key
from asd_runtime.pictures.reading import upright_size

log = getLogger(__name__)

FORMAT_VERSION = 2
_VERSION_KEY = "asd_edge_classes"


@dataclass(frozen=True)
class _ColumnEntry:
    model: str
    kind: Kind
    imported: bool  # True if the file has nothing from which to make it again.
    tensor: str  # the weights, then the bias
    lesson: str | None = None  # the tensor with the bytes of `Learnt.packed_lesson`


@dataclass(frozen=True)
class _ExampleEntry:
    tensor: str  # a JPEG's bytes
    marks: Marks
    title: str


@dataclass(frozen=True)
class _ClassEntry:
    name: str
    prompt: str | None
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)] | None
    columns: list[_ColumnEntry]
    examples: Annotated[list[_ExampleEntry], msgspec.Meta(max_length=limits.PICTURES_PER_CLASS)]


@dataclass(frozen=True)
class _Contents:
    model: str
    checkpoint: str
    with_examples: bool
    classes: list[_ClassEntry]


def write_export(path: Path, classes: Sequence[WholeClass], manifest: Manifest, *, with_examples: bool) -> list[str]:
    """Write a class export or, `with_examples`, a backup. Returns the names written."""
    if path.exists():
        _check_replaceable(path, with_examples)
    model, entries = manifest.model_id, []
    tensors: dict[str, Array] = {}

    def column_entry(model: str, source: Learnt, *, imported: bool) -> _ColumnEntry:
        name = f"column.{len(tensors)}"
        tensors[name] = np.append(source.column.weights, source.column.bias).astype(np.float32)
        if not (lesson := source.packed_lesson()):
            return _ColumnEntry(model, source.kind, imported, name)
        tensors[f"{name}.lesson"] = np.frombuffer(lesson, np.uint8)
        return _ColumnEntry(model, source.kind, imported, name, f"{name}.lesson")

    def example_entry(example: StoredExample) -> _ExampleEntry:
        name = f"picture.{example.digest}"
        tensors[name] = np.frombuffer(example.jpeg, np.uint8)
        return _ExampleEntry(name, example.marks, example.title)

    for record, examples in classes:
        columns = []
        if model in record.current:
            columns.append(column_entry(model, record.current[model], imported=record.taught and not with_examples))
        elif not with_examples:
            log.warning("Leaving out %r, which is unavailable under this model.", record.name)
            continue
        if with_examples:
            columns += [column_entry(other, source, imported=True) for other, source in record.imported.items()]
        pictures = list(map(example_entry, examples))
        entries.append(_ClassEntry(record.name, record.prompt, record.threshold, columns, pictures))
    if not entries:
        raise AsdError("There is no class to export", "Add one with `asd-edge classes add NAME`.")
    contents = msgspec.json.encode(_Contents(model, _describe(manifest), with_examples, entries)).decode()
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, {_VERSION_KEY: str(FORMAT_VERSION), "contents": contents}))
    return [entry.name for entry in entries]


def read_export(path: Path, manifest: Manifest) -> list[WholeClass]:
    """The classes of an export, checked to be of use to this model."""
    contents = _read_contents(path)
    if contents.model not in (manifest.model_id, manifest.base_model_id) and not contents.with_examples:
        raise AsdError(
            f"{path} holds columns for {contents.checkpoint} (model {contents.model}), which mean nothing to "
            f"{_describe(manifest)} (model {manifest.model_id})",
            "Use the same bundle, or export with --with-examples so that the classes can be fitted again.",
        )
    return _unpack(path, contents, manifest)


def _describe(manifest: Manifest) -> str:
    return f"{manifest.checkpoint} at {manifest.resize.width}x{manifest.resize.height}"


def _check_replaceable(path: Path, with_examples: bool) -> None:
    try:
        is_backup = _read_contents(path).with_examples
    except AsdError as error:
        raise AsdError(f"{path} exists and is not a class export", "Choose another path.") from error
    if is_backup and not with_examples:
        raise AsdError(f"{path} is a backup with pictures, which this export would lose", "Choose another path.")


def _read_contents(path: Path) -> _Contents:
    try:
        metadata = safe_open(path, "np").metadata() or {}
        if int(metadata[_VERSION_KEY]) > FORMAT_VERSION:
            raise AsdError(f"{path} has the newer format {metadata[_VERSION_KEY]}", "Upgrade asd-edge.")
        return msgspec.json.decode(metadata["contents"], type=_Contents)
    except (OSError, SafetensorError, KeyError, ValueError, RecursionError) as error:
        raise _unreadable(path, error) from error


def _unpack(path: Path, contents: _Contents, manifest: Manifest) -> list[WholeClass]:
    classes = []
    try:
        file = safe_open(path, "np")
        if len({name_key(entry.name) for entry in contents.classes}) < len(contents.classes):
            raise ValueError("it names a class twice")
        for entry in contents.classes:
            current, imported = {}, {}
            for source in entry.columns:
                values = file.get_tensor(source.tensor).astype(np.float32).ravel()
                if not len(values) or not np.isfinite(values).all():
                    raise ValueError(f"the column of {entry.name!r} is not valid")
                lesson = file.get_tensor(source.lesson).tobytes() if source.lesson else None
                column = Learnt(source.kind, Column(values[:-1], float(values[-1]))).with_lesson(lesson)
                if source.model in (manifest.model_id, manifest.base_model_id) and not column.fits(manifest.dimensions):
                    raise ValueError(f"the column of {entry.name!r} is not valid")
                if source.imported:
                    imported[source.model] = column
                if not source.imported or not contents.with_examples:
                    current[source.model] = column
            examples = []
            for example in entry.examples:
                jpeg = file.get_tensor(example.tensor).tobytes()
                upright_size(jpeg)  # raises unless it is a picture within the limit
                examples.append(StoredExample(digest_of(jpeg), jpeg, example.marks, example.title))
            record = ClassRecord(clean_name(entry.name), entry.prompt and clean_name(entry.prompt), entry.threshold)
            classes.append((replace(record, current=current, imported=imported), examples))
    except (SafetensorError, ValueError, TypeError, IndexError) as error:
        raise _unreadable(path, error) from error
    return classes


def _unreadable(path: Path, error: Exception) -> AsdError:
    reason = "it has no classes in it" if isinstance(error, KeyError) else error
    return AsdError(f"Cannot read {path} as a class export: {reason}", "Give a file from `asd-edge classes export`.")
