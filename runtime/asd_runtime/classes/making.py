"""Making a class's column for one model, from whatever the class has: a name, examples, an imported column."""

from collections.abc import Sequence
from functools import cached_property
from logging import getLogger
from typing import TYPE_CHECKING, NamedTuple

from asd_runtime.bundle.columns import ActiveClass
from asd_runtime.bundle.folder import BANK, Bundle
from asd_runtime.classes.naming.encoder import NameEncoder, open_encoder
from asd_runtime.classes.storage.records import ClassRecord, KindedColumn
from asd_runtime.classes.teaching.examples import StoredExample
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key
from asd_runtime.inference.pipeline import Pipeline

if TYPE_CHECKING:
    from asd_runtime.classes.teaching.teacher import Teacher


log = getLogger(__name__)


class Made(NamedTuple):
    result: KindedColumn
    unmatched: tuple[str, ...] = ()  # a line for each box that no region matches
    unmet: tuple[StoredExample, ...] = ()  # the rejections that had to be left out


class ColumnMaker:
    def __init__(self, bundle: Bundle, pipeline: Pipeline) -> None:
        self._bundle, self._pipeline = bundle, pipeline
        self._encoder: NameEncoder | None = None
        self.model = bundle.manifest.model_id
        self.built_in = {name_key(entry.name): entry for entry in bundle.built_in_classes()}

    def untaught(self, records: Sequence[ClassRecord]) -> list[KindedColumn | AsdError]:
        """Each class's column before any example, or the reason why it has none. Names are encoded together."""
        named = [record for record in records if not record.imported and not self._built_in_for(record)]
        prompts = [record.prompt or record.name for record in named]
        encoded = dict(zip(named, self._opened_encoder().columns(prompts), strict=True)) if named else {}

        results: list[KindedColumn | AsdError] = []
        for record in records:
            if record.imported:
                results.append(record.imported.get(self.model) or _for_another_model(record))
            elif entry := self._built_in_for(record):
                results.append(KindedColumn(entry.kind, entry.column))
            else:
                column = encoded[record]
                results.append(column if isinstance(column, AsdError) else KindedColumn("zero-shot", column))
        return results

    def make(self, record: ClassRecord, examples: Sequence[StoredExample]) -> Made:
        """One class's column, from its examples if it has any."""
        (untaught,) = self.untaught([record])
        start = None if isinstance(untaught, AsdError) else untaught
        # With examples, a name that the model cannot read is only a label. A prompt was meant to be read.
        needs_start = not examples or (record.prompt and not record.imported)
        if isinstance(untaught, AsdError) and needs_start:
            raise untaught
        if start and not examples:
            return Made(start)
        lesson = self._teacher.teach(record.name, start.column if start else None, examples, record.threshold)
        has_objects = any(example.marks.objects for example in examples)
        kind = start.kind if start and not has_objects else "few-shot"
        return Made(KindedColumn(kind, lesson.column), lesson.unmatched, lesson.unmet)

    def unload_encoder(self) -> None:
        """Give back the name encoder's memory. It is loaded again when needed."""
        self._encoder = None

    @cached_property
    def _teacher(self) -> "Teacher":
        from asd_runtime.classes.teaching.bank import Bank
        from asd_runtime.classes.teaching.teacher import Teacher

        return Teacher(self._pipeline, Bank.from_tensors(self._bundle.tensors(BANK)))

    def _built_in_for(self, record: ClassRecord) -> ActiveClass | None:
        return None if record.prompt else self.built_in.get(name_key(record.name))

    def _opened_encoder(self) -> NameEncoder:
        encoder = self._encoder or open_encoder(self._bundle)
        self._encoder = encoder
        return encoder


def report_left_out(made: Made) -> None:
    """Warn of each stored mark that had no part in the column."""
    for line in made.unmatched:
        log.warning("%s", line)
    for example in made.unmet:
        log.warning("What %s rejects is kept, but not applied: it would cost true detections.", example.title)


def _for_another_model(record: ClassRecord) -> AsdError:
    return AsdError(
        f"{record.name!r} was imported as a column for another model",
        "Teach it again, or import a backup made with --with-examples.",
    )
