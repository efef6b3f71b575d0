"""Making a class's column for one model, from whatever the class has: a name, examples, an imported column."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from asd_runtime.bundle.columns import ActiveClass
from asd_runtime.bundle.folder import DamagedBundleError
from asd_runtime.classes.naming.encoder import NameEncoder, open_encoder
from asd_runtime.classes.storage.records import ClassRecord, KindedColumn
from asd_runtime.classes.teaching.examples import StoredExample
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key
from asd_runtime.inference.pipeline import Network

if TYPE_CHECKING:
    from asd_runtime.classes.teaching.teacher import Teacher


class Made(NamedTuple):
    result: KindedColumn
    unmatched: tuple[str, ...] = ()  # a line for each box that no region matches


class ColumnMaker:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._encoder: NameEncoder | None = None
        self.model = network.bundle.manifest.model_id
        self.built_in = {name_key(entry.name): entry for entry in network.bundle.built_in_classes()}

    @cached_property
    def teacher(self) -> "Teacher":
        from asd_runtime.classes.teaching.teacher import Teacher

        return Teacher(self._network)

    def make(self, record: ClassRecord, examples: Sequence[StoredExample]) -> Made:
        if not examples:
            return Made(self._start(record))
        try:
            start: KindedColumn | None = self._start(record)
        except DamagedBundleError:
            raise
        except AsdError:
            # A name that the model cannot read is only a label. A prompt was meant to be read.
            if record.prompt and not record.imported:
                raise
            start = None
        column, unmatched = self.teacher.teach(record.name, start and start.column, examples)
        has_objects = any(example.marks.objects for example in examples)
        return Made(KindedColumn(start.kind if start and not has_objects else "few-shot", column), unmatched)

    def prepare(self, records: Iterable[ClassRecord]) -> None:
        """Makes `make` faster for many classes in a row."""
        if named := [record for record in records if not record.imported and not self._built_in_for(record)]:
            self._opened_encoder().prepare([record.prompt or record.name for record in named])

    def release_encoder(self) -> None:
        """Give back the name encoder's memory. It is loaded again when needed."""
        self._encoder = None

    def _start(self, record: ClassRecord) -> KindedColumn:
        """The column before any example."""
        if self.model in record.imported:
            return record.imported[self.model]
        if record.imported:
            raise AsdError(
                f"{record.name!r} was imported as a column for another model",
                "Teach it again, or import a backup made with --with-examples.",
            )
        if entry := self._built_in_for(record):
            return KindedColumn(entry.kind, entry.column)
        return KindedColumn("zero-shot", self._opened_encoder().column(record.prompt or record.name))

    def _built_in_for(self, record: ClassRecord) -> ActiveClass | None:
        return None if record.prompt else self.built_in.get(name_key(record.name))

    def _opened_encoder(self) -> NameEncoder:
        encoder = self._encoder = self._encoder or open_encoder(self._network.bundle)
        return encoder
