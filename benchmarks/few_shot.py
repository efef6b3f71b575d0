"""Teaching, with the classes competing: from boxes, from crops, and from the pictures that `suggest` picks."""

import logging
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import click
import numpy as np

from asd_edge import AsdError, Example
from asd_edge.datasets import SCORING, Dataset, read_dataset
from asd_edge.datasets.examples import examples_by_class
from asd_edge.evaluation.confusion import Confusion
from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.classes.editing import Addition
from asd_runtime.pictures.reading import to_bgr
from benchmarks.remembering import Bench, opened_bench
from benchmarks.timing import EXISTING, model_option, show

Lessons = dict[str, list[Example]]

_LEAST_BOXES = 10  # of a class, in the pictures to teach from
_SUGGESTED, _MOST_TO_CHOOSE_FROM = 5, 200


@dataclass(frozen=True)
class Trial:
    bench: Bench
    training: Dataset
    scored: Dataset
    names: Sequence[str]
    seeds: range

    def taught(self, *lessons: Lessons) -> ClassMatrix:
        """After each lesson in turn. A class with no examples goes by its name."""
        with self.bench.library() as library:
            for lesson in lessons:
                try:
                    library.add_all([Addition(name, examples) for name, examples in lesson.items()])
                except AsdError:  # Some class has only boxes that no region matches. It goes by its name.
                    library.add_names(list(lesson))
                    for name, examples in lesson.items():
                        with suppress(AsdError):
                            library.add(name, examples)
            return library.matrix()

    def by_name(self, more: Sequence[str] = ()) -> ClassMatrix:
        return self.taught({name: [] for name in (*self.names, *more)})

    def boxes(self, shots: int, seed: int) -> Lessons:
        return examples_by_class(self.training, self.names, shots, seed)

    def ap50(self, classes: ClassMatrix, *, competing: bool = True) -> float:
        return fmean(each.ap50 for each in self.bench.scores(self.scored, classes, self.names, competing=competing))

    def wrong_class(self, classes: ClassMatrix) -> float:
        """The percentage of objects that get another's name, at the default threshold."""
        found = self.bench.found_in(self.scored, classes, self.bench.bundle.manifest.threshold)
        labels = list(map(self.scored.label, self.names))
        every_label = range(len(self.scored.names))
        errors = Confusion.of(dict(zip(self.scored.samples, found, strict=True)), every_label).errors
        objects = sum(len(sample.targets(label)) for sample in self.scored.samples for label in labels)
        return 100 * sum(each.true_label in labels and each.found_label is not None for each in errors) / objects

    def false_alarms(self, classes: ClassMatrix, unrelated: Dataset) -> float:
        """Of all the classes together, in a photo."""
        threshold = self.bench.bundle.manifest.threshold
        return fmean(len(self.bench.detect(sample, classes, threshold)) for sample in unrelated.samples)


@click.group()
@click.option("--data", type=EXISTING, required=True, help="With no splits, half of it teaches and half is scored.")
@click.option("--on-training", is_flag=True, help="Use two halves of the training split, to choose constants on.")
@click.option("--only", multiple=True, help="[default: every class with ten boxes]")
@click.option("--seeds", default=3)
@click.option("--cache", type=click.Path(path_type=Path), default="build/regions")
@model_option
@click.pass_context
def main(
    context: click.Context,
    data: Path,
    on_training: bool,
    only: tuple[str, ...],
    seeds: int,
    cache: Path,
    model: Path | None,
) -> None:
    logging.disable(logging.WARNING)
    training, scored = read_dataset(data), read_dataset(data, defaults=SCORING)
    if on_training or training.samples[0].path == scored.samples[0].path:
        training, scored = (replace(training, samples=training.samples[half::2]) for half in (0, 1))
    counts = [sum(len(sample.targets(label)) for sample in training.samples) for label in range(len(training.names))]
    names = only or [name for name, count in zip(training.names, counts, strict=True) if count >= _LEAST_BOXES]
    context.obj = Trial(context.with_resource(opened_bench(model, cache)), training, scored, names, range(seeds))


@main.command()
@click.option("--shots", multiple=True, type=int, default=(1, 3, 10, 50))
@click.option("--one-by-one", is_flag=True, help="A lesson for each class.")
@click.option("--unrelated", type=EXISTING, help="A dataset with none of its classes.")
@click.pass_obj
def boxes(trial: Trial, shots: tuple[int, ...], one_by_one: bool, unrelated: Path | None) -> None:
    """From so many boxes of each class."""
    others = unrelated and read_dataset(unrelated, defaults=SCORING)

    def figures(classes: ClassMatrix) -> list[float]:
        alarms = trial.false_alarms(classes, others) if others else np.nan
        return [trial.ap50(classes), trial.ap50(classes, competing=False), trial.wrong_class(classes), alarms]

    def lessons(count: int, seed: int) -> list[Lessons]:
        together = trial.boxes(count, seed)
        return [{name: examples} for name, examples in together.items()] if one_by_one else [together]

    rows = [[0, *figures(trial.by_name())]]
    for count in shots:
        rows.append([count, *np.mean([figures(trial.taught(*lessons(count, seed))) for seed in trial.seeds], axis=0)])
    show(("boxes", "AP50", "each alone", "% wrong class", "false alarms a photo"), rows, 3)


@main.command()
@click.argument("general", nargs=-1)
@click.pass_obj
def competing(trial: Trial, general: tuple[str, ...]) -> None:
    """By name, with GENERAL names such as animal beside the dataset's."""
    own = trial.by_name()
    row = trial.ap50(own, competing=False), trial.ap50(own), trial.ap50(trial.by_name(general))
    show(("each alone", "together", "with the general names"), [row])


@main.command()
@click.option("--shots", default=10)
@click.pass_obj
def crops(trial: Trial, shots: int) -> None:
    """Each class under a made-up name, from boxes in scenes and from the same objects cut out. Then all at once."""

    def cut_out(examples: Sequence[Example]) -> Iterator[Example]:
        for example in examples:
            for left, top, right, bottom in np.rint(example.boxes).astype(int):
                yield Example(to_bgr(example.image)[top:bottom, left:right], whole=True)

    def ap50(name: str, examples: Sequence[Example]) -> float:
        (entry,) = trial.taught({"part 7": list(examples)}).classes
        return trial.ap50(ClassMatrix([replace(entry, name=name)]))

    rows = []
    for name in trial.names:
        lessons = [trial.boxes(shots, seed)[name] for seed in trial.seeds]
        rows.append(
            [name, fmean(ap50(name, each) for each in lessons), fmean(ap50(name, cut_out(each)) for each in lessons)]
        )
    show(("class", "boxes", "crops"), rows)

    def together(seed: int) -> float:
        return trial.ap50(trial.taught({name: list(cut_out(each)) for name, each in trial.boxes(shots, seed).items()}))

    show(
        ("by name", "all from crops, under their names"),
        [[trial.ap50(trial.by_name()), fmean(map(together, trial.seeds))]],
    )


@main.command()
@click.pass_obj
def suggested(trial: Trial) -> None:
    """From five whole pictures of two hundred: those that `classes suggest` picks, and random ones."""
    pool = random.Random(0).sample(trial.training.samples, min(len(trial.training.samples), _MOST_TO_CHOOSE_FROM))
    with trial.bench.library() as library:
        library.add_names(trial.names)
        suggester = library.suggester()
    prospects = [suggester.prospects(trial.bench.pipeline.regions(to_bgr(sample.path))) for sample in pool]

    def ap50(chosen: Sequence[int]) -> float:
        lesson = examples_by_class(replace(trial.training, samples=tuple(pool[index] for index in chosen)), [])
        return trial.ap50(trial.taught({name: lesson.get(name, []) for name in trial.names}))

    at_random = fmean(ap50(random.Random(seed).sample(range(len(pool)), _SUGGESTED)) for seed in trial.seeds)
    show(
        ("by name", "random", "suggested"),
        [[trial.ap50(trial.by_name()), at_random, ap50(suggester.choose(prospects, _SUGGESTED))]],
    )


if __name__ == "__main__":
    main()
