"""A class library under one model: the one object through which classes are read and changed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from asd_runtime.bundle.columns import ActiveClass, ClassMatrix, Kind
from asd_runtime.bundle.folder import Bundle
from asd_runtime.classes.editing import Addition, Editor, NoSuchClassError, OnConflict, existing_class
from asd_runtime.classes.exchange import read_export, write_export
from asd_runtime.classes.live import LiveClasses
from asd_runtime.classes.making import ColumnMaker, active_class
from asd_runtime.classes.revising import ClassChange, Lesson
from asd_runtime.classes.storage.database import Database
from asd_runtime.classes.storage.records import ClassRecord, Records
from asd_runtime.classes.teaching.examples import Example, Marks, StoredExample
from asd_runtime.classes.teaching.lesson import Learnt, Quality
from asd_runtime.classes.teaching.suggesting import Suggester
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import refuse_overwriting
from asd_runtime.common.names import clean_name, distinct, name_key, split_names
from asd_runtime.inference.pipeline import Pipeline


@dataclass(frozen=True)
class ClassSummary:
    name: str
    kind: Kind | None  # None: unavailable under this model, or removed
    prompt: str | None
    threshold: float | None
    pictures: int
    built_in: bool
    problem: str | None
    quality: Quality | None = None


class ClassLibrary:
    """Any thread may use it. Its own changes show at once, and those of other processes within a second.

    With no `path` it lives in memory. With `only`, it offers just those names and stores nothing.
    """

    def __init__(
        self, bundle: Bundle, pipeline: Pipeline, path: Path | None, only: Sequence[str] | None = None
    ) -> None:
        self._manifest = bundle.manifest
        self._only = None if only is None else tuple(only)
        self._database = Database(path)
        self._database.change_token()  # A file that is not a library is refused now, not at the first frame.
        self._maker = ColumnMaker(bundle, pipeline)
        self._editor = Editor(self._database, self._maker, self._manifest)
        self._live = LiveClasses(self._database, self._maker, self._manifest.dimensions.max_classes, store=only is None)

    # Reading

    def matrix(self, names: Sequence[str] | None = None) -> ClassMatrix:
        """The classes to look for, or just `names`, whether or not they are stored. Quick enough for every frame."""
        return self._live.matrix(self._only if names is None else tuple(names))

    def in_use(self) -> tuple[ActiveClass, ...]:
        """The classes of `matrix`, after a look at the file for changes that have not been noticed yet."""
        return self._live.refresh(self._only).classes

    def summaries(self) -> list[ClassSummary]:
        """The classes in use, and then those that have no column under this model."""
        kinds: dict[str, Kind | None] = {entry.name: entry.kind for entry in self.in_use()}
        kinds |= dict.fromkeys(self._live.unavailable)
        with self._records() as records:
            stored = {name_key(record.name): record for record in records.in_use()}
        return [self._summary(stored.get(name_key(name)) or ClassRecord(name), kind) for name, kind in kinds.items()]

    def removed(self) -> list[ClassSummary]:
        with self._records() as records:
            return [self._summary(record, None) for record in records.removed()]

    def by_name(self, names: Sequence[str]) -> list[ActiveClass | AsdError]:
        """The class that each name alone makes, or the reason why it makes none. Nothing is stored."""
        records = list(map(ClassRecord, names))
        results = zip(records, self._maker.untaught(records), strict=True)
        return [result if isinstance(result, AsdError) else active_class(record, result) for record, result in results]

    def matrix_of(self, classes: Sequence[ActiveClass]) -> ClassMatrix:
        """Any classes, to compete as the library's own do."""
        return self._maker.matrix_of(classes)

    def suggester(self) -> Suggester:
        """For choosing the pictures that would teach the classes in use the most."""
        classes = self.matrix()
        with self._records() as records:
            return self._maker.suggester(classes, [each for each in records.taught() if each.name in classes.names])

    def names_meant(self, typed: Sequence[str]) -> list[str]:
        """The names in what a user typed. An entry is a list, as in `"person, car"`, unless a class has that name."""
        with self._records() as records:
            stored = records.all_keys()
        names = []
        for entry in typed:
            names += [entry] if name_key(entry) in stored else split_names([entry])
        return names

    def example_marks(self, name: str) -> dict[int, tuple[Marks, str]]:
        """Each example's marks and title, by its number."""
        with self._records() as records:
            if name_key(name) in self._maker.built_in and not records.find(name):
                return {}
            return records.marks(existing_class(records, name, self._maker.built_in))

    def example(self, name: str, number: int) -> StoredExample:
        with self._records() as records:
            found = records.examples(existing_class(records, name, self._maker.built_in), only=number)
        if not found:
            raise NoSuchClassError(f"{name!r} has no example {number}", "List its examples again.")
        return found[number]

    def taught_pictures(self, name: str) -> dict[str, Marks]:
        """The marks of each picture that shows the class, by its digest. Empty for a class that is not there."""
        with self._records() as records:
            marks = records.marks_by_picture(records.find(name) or ClassRecord(name))
        return {digest: each for digest, each in marks.items() if each.objects}

    @property
    def version(self) -> str:
        """Differs whenever the classes do."""
        return str(self._live.change_token)

    @property
    def problem(self) -> str | None:
        """Why other processes' changes are not being picked up, if they are not."""
        return self._live.problem

    # Changing

    def add(
        self,
        name: str,
        examples: Iterable[Example] = (),
        *,
        text: str | None = None,
        threshold: float | None = None,
        run_threshold: float | None = None,
    ) -> ClassChange:
        """Add a class, or refine one. What is not given stays as it is."""
        return self.add_all([Addition(name, examples, text, threshold)], run_threshold=run_threshold)[0]

    def add_all(
        self, additions: Sequence[Addition], *, run_threshold: float | None = None, lesson: Lesson | None = None
    ) -> list[ClassChange]:
        """Add or refine several classes in one lesson, all or none.

        What the examples reject must score below the class's own threshold, or else `run_threshold` or the model's.
        """
        with self._changing():
            return self._editor.add(additions, run_threshold, lesson)

    def undo(self, lesson: Lesson) -> None:
        with self._changing(may_need_fitting=True):
            self._editor.undo(lesson)

    def add_names(self, names: Iterable[str]) -> None:
        """Add those that are not there yet, all or none."""
        with self._changing():
            self._editor.add_names(names)

    def delete_example(self, name: str, number: int, lesson: Lesson | None = None) -> ClassChange:
        """A class that began with examples goes with its last one. One that began with its name returns to that."""
        with self._changing():
            return self._editor.delete_example(name, number, lesson)

    def set_threshold(self, name: str, threshold: float | None) -> None:
        """None returns the class to the run's threshold."""
        with self._changing():
            self._editor.set_threshold(name, threshold)

    def remove(self, names: Sequence[str], *, forever: bool = False) -> None:
        """Stop using classes. `forever` also erases them, with their pictures, so that they cannot be restored."""
        with self._changing():
            self._editor.remove(list(map(clean_name, names)), forever=forever)

    def restore(self, name: str) -> None:
        """Bring back the class last removed under this name. One now in use under it is removed in its turn."""
        with self._changing(may_need_fitting=True):
            self._editor.restore(clean_name(name))

    # Copying

    def export_to(self, path: Path, names: Sequence[str] = (), *, with_examples: bool = False) -> list[str]:
        """Write the named classes, or all, to a class export. Returns the names written."""
        if self._database.path:
            refuse_overwriting(path, self._database.path)
        self.in_use()  # so that every class has its column for this model
        with self._records() as records:
            chosen = [existing_class(records, name, self._maker.built_in) for name in distinct(names)]
            classes = [
                (record, list(records.examples(record).values()) if with_examples else [])
                for record in chosen or records.in_use()
            ]
        current = [(replace(record, current=self._current(record)), examples) for record, examples in classes]
        return write_export(path, current, self._manifest, with_examples=with_examples)

    def import_from(self, path: Path, on_conflict: OnConflict = "refuse") -> list[str]:
        """Add an export's classes, all or none. One that is replaced can be restored. Returns the changed names."""
        with self._changing(may_need_fitting=True):
            return self._editor.merge(read_export(path, self._manifest), on_conflict)

    def unload_name_encoder(self) -> None:
        """Give back its memory. It is loaded again when a name next needs it."""
        self._maker.unload_encoder()

    def close(self) -> None:
        self._live.close()
        self._database.close()

    @contextmanager
    def _records(self) -> Iterator[Records]:
        with self._database.reading() as connection:
            yield Records(connection)

    @contextmanager
    def _changing(self, *, may_need_fitting: bool = False) -> Iterator[None]:
        if self._only is not None:
            raise AsdError("This run looks only for fixed names, and stores nothing", "Start it without --only.")
        yield
        if may_need_fitting:  # That is done on the caller's time, and not on a camera's.
            self._live.refresh(self._only)
        else:
            self._live.mark_outdated()

    def _current(self, record: ClassRecord) -> dict[str, Learnt]:
        learnt = self._maker.stored(record)
        return {self._maker.model: learnt} if learnt else {}

    def _summary(self, record: ClassRecord, kind: Kind | None) -> ClassSummary:
        built_in = name_key(record.name) in self._maker.built_in
        problem = self._live.unavailable.get(record.name)
        learnt = self._maker.stored(record)
        quality = learnt.quality if learnt else None
        return ClassSummary(
            record.name, kind, record.prompt, record.threshold, record.pictures, built_in, problem, quality
        )
