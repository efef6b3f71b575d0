"""Class exports: one safetensors file of columns and names, with the example pictures too if it is a backup."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from logging import getLogger
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from asd_runtime.bundle.columns import Column, Kind
from asd_runtime.bundle.folder import Manifest
from asd_runtime.classes.library import Catalog
from asd_runtime.classes.storage.records import ClassRecord, KindedColumn, Records
from asd_runtime.classes.teaching.examples import Marks, StoredExample, digest_of
from asd_runtime.common import limits
from asd_runtime.common.arrays import Array
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import refuse_overwriting, replacing
from asd_runtime.common.names import clean_name, distinct, name_key
from asd_runtime.pictures.reading import upright_size

log = getLogger(__name__)

FORMAT_VERSION = 1
_VERSION_KEY = "asd_edge_classes"

OnConflict: TypeAlias = Literal["refuse", "replace", "skip"]


@dataclass(frozen=True)
class _ColumnEntry:
    model: str
    kind: Kind
    imported: bool  # True if the file has nothing from which to make it again.
    tensor: str  # the weights, then the bias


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


def export_classes(
    catalog: Catalog, path: Path, names: Sequence[str] = (), *, with_examples: bool = False
) -> list[str]:
    """Write the named classes, or all. Returns the names written."""
    database, editor, manifest = catalog.database, catalog.editor, catalog.manifest
    refuse_overwriting(path, *filter(None, [database.path]))
    if path.exists():
        _check_replaceable(path, with_examples)
    catalog.live.refresh()
    model, entries = manifest.model_id, []
    tensors: dict[str, Array] = {}

    def tensor(name: str, array: Array) -> str:
        tensors[name] = array
        return name

    def column(model: str, source: KindedColumn, *, imported: bool) -> _ColumnEntry:
        values = np.append(source.column.weights, source.column.bias).astype(np.float32)
        return _ColumnEntry(model, source.kind, imported, tensor(f"column.{len(tensors)}", values))

    with database.reading() as connection:
        records = Records(connection)
        for record in [editor.existing(records, name) for name in distinct(names)] or records.in_use():
            columns, examples = [], []
            if model in record.current:
                columns.append(column(model, record.current[model], imported=record.taught and not with_examples))
            elif not with_examples:
                log.warning("Leaving out %r, which is unavailable under this model.", record.name)
                continue
            if with_examples:
                columns += [column(other, source, imported=True) for other, source in record.imported.items()]
                for example in records.examples(record).values():
                    picture = tensor(f"picture.{example.digest}", np.frombuffer(example.jpeg, np.uint8))
                    examples.append(_ExampleEntry(picture, example.marks, example.title))
            entries.append(_ClassEntry(record.name, record.prompt, record.threshold, columns, examples))
    if not entries:
        raise AsdError("There is no class to export", "Add one with `asd-edge classes add NAME`.")
    contents = msgspec.json.encode(_Contents(model, _describe(manifest), with_examples, entries)).decode()
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, {_VERSION_KEY: str(FORMAT_VERSION), "contents": contents}))
    return [entry.name for entry in entries]


def import_classes(catalog: Catalog, path: Path, on_conflict: OnConflict = "refuse") -> list[str]:
    """Add a file's classes, all or none. A class that is replaced can be restored. Returns the names that changed."""
    database, editor, manifest = catalog.database, catalog.editor, catalog.manifest
    contents = _read_contents(path)
    if contents.model != manifest.model_id and not contents.with_examples:
        raise AsdError(
            f"{path} holds columns for {contents.checkpoint} (model {contents.model}), which mean nothing to "
            f"{_describe(manifest)} (model {manifest.model_id})",
            "Use the same bundle, or export with --with-examples so that the classes can be fitted again.",
        )
    incoming = _unpack(path, contents, manifest)
    with database.writing() as connection:
        records, changed, conflicts = Records(connection), [], []
        editor.check_room(records.keys(), (record.name for record, _ in incoming))
        for record, examples in incoming:
            if own := records.find(record.name):
                if on_conflict == "skip" or _same(own, list(records.examples(own).values()), record, examples):
                    continue
                conflicts.append(own.name)
                records.retire(own)
            records.save(record, examples)
            changed.append(record.name)
        if conflicts and on_conflict == "refuse":
            raise AsdError(
                f"Nothing was imported: the library has its own {', '.join(map(repr, conflicts[:10]))}",
                "Give --replace to take the file's, or --skip-existing to keep yours.",
            )
    catalog.live.refresh()  # A backup from another model is fitted now, not at the next start.
    return changed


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


def _unpack(path: Path, contents: _Contents, manifest: Manifest) -> list[tuple[ClassRecord, list[StoredExample]]]:
    classes = []
    try:
        file = safe_open(path, "np")
        if len({name_key(entry.name) for entry in contents.classes}) < len(contents.classes):
            raise ValueError("it names a class twice")
        for entry in contents.classes:
            current, imported = {}, {}
            for source in entry.columns:
                values = file.get_tensor(source.tensor).astype(np.float32).ravel()
                fits = source.model != manifest.model_id or len(values) == manifest.dimensions.features + 1
                if not fits or not len(values) or not np.isfinite(values).all():
                    raise ValueError(f"the column of {entry.name!r} is not valid")
                column = KindedColumn(source.kind, Column(values[:-1], float(values[-1])))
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
    except (SafetensorError, ValueError, TypeError) as error:
        raise _unreadable(path, error) from error
    return classes


def _same(
    own: ClassRecord, own_examples: list[StoredExample], other: ClassRecord, examples: list[StoredExample]
) -> bool:
    """Whether importing `other` would add nothing to `own`."""
    if (own.prompt, own.threshold) != (other.prompt, other.threshold):
        return False
    if examples or not other.imported:
        return own_examples == examples and own.imported.keys() == other.imported.keys()
    known = {**own.imported, **own.current}
    return all(
        model in known and np.array_equal(known[model].column.weights, theirs.column.weights)
        for model, theirs in other.imported.items()
    )


def _unreadable(path: Path, error: Exception) -> AsdError:
    reason = "it has no classes in it" if isinstance(error, KeyError) else error
    return AsdError(f"Cannot read {path} as a class export: {reason}", "Give a file from `asd-edge classes export`.")
