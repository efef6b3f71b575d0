"""Making a class's column for one model, from whatever the class has: a name, examples, an imported column."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from logging import getLogger

from asd_runtime.bundle.columns import ActiveClass, ClassMatrix, Column
from asd_runtime.bundle.folder import BANK, Bundle
from asd_runtime.classes.naming.encoder import NameEncoder, open_encoder
from asd_runtime.classes.storage.records import ClassRecord, WholeClass
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.lesson import Learnt
from asd_runtime.classes.teaching.suggesting import Suggester
from asd_runtime.classes.teaching.teacher import Outcome, Pupil, Teacher
from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError, MachineError
from asd_runtime.common.names import name_key
from asd_runtime.common.progress import progress
from asd_runtime.inference.pipeline import Pipeline

log = getLogger(__name__)


class ColumnMaker:
    def __init__(self, bundle: Bundle, pipeline: Pipeline) -> None:
        self._bundle, self._pipeline = bundle, pipeline
        self._encoder: NameEncoder | None = None
        self._encoded = lru_cache(maxsize=256)(self._encode_one)  # Each lesson starts from the name again.
        self.model, self._base_model = bundle.manifest.model_id, bundle.manifest.base_model_id or ""
        self.built_in = {name_key(entry.name): entry for entry in bundle.built_in_classes()}

    def stored(self, record: ClassRecord) -> Learnt | None:
        """What the library holds of a class for this model. Examples are fitted again for richer features."""
        return record.current.get(self.model) or (None if record.pictures else record.current.get(self._base_model))

    def untaught(self, records: Sequence[ClassRecord]) -> list[Learnt | AsdError]:
        """Each class's column before any example, or the reason why it has none. Names are encoded together."""
        named = [record for record in records if not record.imported and not self._built_in_for(record)]
        prompts = [record.prompt or record.name for record in named]
        columns = self._opened_encoder().columns(prompts) if len(prompts) > 1 else map(self._encoded, prompts)
        encoded = dict(zip(named, columns, strict=True))

        results: list[Learnt | AsdError] = []
        for record in records:
            if record.imported:
                imported = record.imported.get(self.model) or record.imported.get(self._base_model)
                results.append(imported or _for_another_model(record))
            elif entry := self._built_in_for(record):
                results.append(Learnt(entry.kind, entry.column))
            else:
                column = encoded[record]
                results.append(column if isinstance(column, AsdError) else Learnt("zero-shot", column))
        return results

    def make(self, classes: Sequence[WholeClass], library: Mapping[str, Learnt]) -> list[Outcome | AsdError]:
        """Each class's column, from its examples if it has any, or the reason why it has none.

        They learn from each other's objects, and from those of the taught classes in `library`, which is by name.
        """
        starts = self.untaught([record for record, _ in classes])
        plans = [_plan(whole, start) for whole, start in zip(classes, starts, strict=True)]
        pupils = [plan for plan in plans if isinstance(plan, Pupil)]
        own_keys = {name_key(record.name) for record, _ in classes}
        known = {name: learnt for name, learnt in library.items() if name_key(name) not in own_keys}
        if len(pupils) > 1:
            known |= {pupil.name: self._teacher.preview(pupil) for pupil in progress(pupils, "Looking", "class")}

        results: list[Outcome | AsdError] = []
        for plan in progress(plans, "Fitting", "class"):
            results.append(self._teach(plan, known) if isinstance(plan, Pupil) else plan)
        return results

    def matrix_of(self, classes: Sequence[ActiveClass]) -> ClassMatrix:
        return ClassMatrix(classes, self._generic if len(classes) > 1 else None)

    def suggester(self, classes: ClassMatrix, taught: Sequence[ClassRecord]) -> Suggester:
        lessons = filter(None, map(self.stored, taught))
        return Suggester(self._bank, classes, [each.exemplars for each in lessons if each.exemplars is not None])

    def hint_for(self, record: ClassRecord) -> str | None:
        """Advice for a class that goes by its name alone, if the model is unlikely to understand that."""
        letters = [character for character in record.prompt or record.name if character.isalpha()]
        if self._bundle.manifest.naming != "text" or all("LATIN" in unicodedata.name(each, "") for each in letters):
            return None
        return f"The model understands only English, so it will hardly find {record.name!r} by that name."

    def unload_encoder(self) -> None:
        """Give back the name encoder's memory. It is loaded again when needed."""
        self._encoder = None

    def _teach(self, pupil: Pupil, known: dict[str, Learnt]) -> Outcome | AsdError:
        try:
            outcome = self._teacher.teach(pupil, {name: each for name, each in known.items() if name != pupil.name})
        except MachineError:
            raise
        except AsdError as error:
            return error
        known[pupil.name] = outcome.learnt
        return outcome

    @cached_property
    def _teacher(self) -> Teacher:
        return Teacher(self._pipeline, self._bank, self._column_of_name)

    @cached_property
    def _bank(self) -> Bank:
        return Bank.from_tensors(self._bundle.tensors(BANK))

    @cached_property
    def _generic(self) -> Floats | None:
        """Only a text encoder has a column for "object", against which a name is general or specific."""
        return self._bundle.tensors(BANK)["generic"][:-1] if self._bundle.manifest.naming == "text" else None

    def _column_of_name(self, name: str) -> Column | None:
        (result,) = self.untaught([ClassRecord(name)])
        return None if isinstance(result, AsdError) else result.column

    def _built_in_for(self, record: ClassRecord) -> ActiveClass | None:
        return None if record.prompt else self.built_in.get(name_key(record.name))

    def _encode_one(self, prompt: str) -> Column | AsdError:
        return self._opened_encoder().columns([prompt])[0]

    def _opened_encoder(self) -> NameEncoder:
        encoder = self._encoder or open_encoder(self._bundle)
        self._encoder = encoder
        return encoder


def active_class(record: ClassRecord, learnt: Learnt) -> ActiveClass:
    related = (learnt.quality.within, learnt.quality.contains) if learnt.quality else ()
    return ActiveClass(record.name, learnt.kind, learnt.column, record.threshold, *related)


def report_left_out(outcome: Outcome) -> None:
    """Warn of each stored mark that had no part in the column."""
    for line in outcome.unmatched:
        log.warning("%s", line)
    for example in outcome.unmet:
        log.warning("What %s rejects is kept, but not applied: it would cost true detections.", example.title)


def _plan(whole: WholeClass, start: Learnt | AsdError) -> Pupil | Outcome | AsdError:
    """A class that has examples is a pupil. Any other is settled already."""
    record, examples = whole
    if not isinstance(start, AsdError):
        return Pupil(record.name, start, examples, record.threshold) if examples else Outcome(start)
    # With examples, a name that the model cannot read is only a label. A prompt was meant to be read.
    needs_start = not examples or (record.prompt and not record.imported)
    return start if needs_start else Pupil(record.name, None, examples, record.threshold)


def _for_another_model(record: ClassRecord) -> AsdError:
    return AsdError(
        f"{record.name!r} was imported as a column for another model",
        "Teach it again, or import a backup made with --with-examples.",
    )
