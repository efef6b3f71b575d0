"""A library and a model together: the one object through which classes are listed and changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asd_runtime.bundle.columns import Kind
from asd_runtime.classes.editing import Editor, NoSuchClassError
from asd_runtime.classes.live import LiveClasses
from asd_runtime.classes.making import ColumnMaker
from asd_runtime.classes.storage.database import Database
from asd_runtime.classes.storage.records import ClassRecord, Records
from asd_runtime.classes.teaching.examples import Marks, StoredExample
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key, split_names
from asd_runtime.inference.pipeline import Network


@dataclass(frozen=True)
class ClassSummary:
    name: str
    kind: Kind | None  # None: unavailable under this model, or removed
    prompt: str | None
    threshold: float | None
    pictures: int
    built_in: bool
    problem: str | None


class Catalog:
    def __init__(self, network: Network, library: Path | None, only: Sequence[str] | None = None) -> None:
        self.manifest = network.bundle.manifest
        limit = self.manifest.dimensions.max_classes
        self.database = Database(library)
        self.database.change_token()  # A file that is not a library is refused now, not at the first frame.
        self.maker = ColumnMaker(network)
        self.editor = Editor(self.database, self.maker, limit)
        self.live = LiveClasses(self.database, self.maker, limit, only)

    def summaries(self) -> list[ClassSummary]:
        """The classes of this run, and those that would be but for the model."""
        kinds = {name_key(entry.name): entry for entry in self.live.refresh().classes}
        with self.database.reading() as connection:
            stored = {name_key(record.name): record for record in Records(connection).in_use()}
        names = [*(entry.name for entry in kinds.values()), *self.live.unavailable]
        keyed = ((stored.get(key := name_key(name)) or ClassRecord(name), kinds.get(key)) for name in names)
        return [self._summary(record, entry.kind if entry else None) for record, entry in keyed]

    def removed(self) -> list[ClassSummary]:
        with self.database.reading() as connection:
            return [self._summary(record, None) for record in Records(connection).removed()]

    def names_meant(self, typed: Sequence[str]) -> list[str]:
        """An entry is a list, as in `"person, car"`, unless a class has that very name."""
        with self.database.reading() as connection:
            records = Records(connection)
            stored = records.keys() | {name_key(record.name) for record in records.removed()}
        return [name for entry in typed for name in ([entry] if name_key(entry) in stored else split_names([entry]))]

    def example_marks(self, name: str) -> dict[int, tuple[Marks, str]]:
        with self.database.reading() as connection:
            records = Records(connection)
            if name_key(name) in self.maker.built_in and not records.find(name):
                return {}
            return records.marks(self.editor.existing(records, name))

    def example(self, name: str, number: int) -> StoredExample:
        with self.database.reading() as connection:
            records = Records(connection)
            if not (found := records.examples(self.editor.existing(records, name), only=number)):
                raise NoSuchClassError(f"{name!r} has no example {number}", "List its examples again.")
        return found[number]

    def require_editable(self) -> None:
        if self.live.only is not None:
            raise AsdError("This run looks only for fixed names, and stores nothing", "Start it without --only.")

    def close(self) -> None:
        self.live.close()
        self.database.close()

    def _summary(self, record: ClassRecord, kind: Kind | None) -> ClassSummary:
        built_in, problem = name_key(record.name) in self.maker.built_in, self.live.unavailable.get(record.name)
        return ClassSummary(record.name, kind, record.prompt, record.threshold, record.pictures, built_in, problem)
