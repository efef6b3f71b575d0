"""Each feature on a small input and one ten times the size. The tiny test model shows up any cost but the network's."""

import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import click
import cv2

from asd_edge import Detector, Example
from asd_export.samples import COFFEE
from asd_runtime.common.arrays import Bgr
from asd_runtime.pictures.reading import encode, to_bgr
from benchmarks.timing import EXISTING, executable, seconds_of, show
from tests.support import labelled, peers, tiny

Work = Callable[[], object]


def _running(*arguments: object) -> Work:
    return lambda: subprocess.run([executable("asd-edge"), *map(str, arguments)], check=True, capture_output=True)


def _frame(kilopixels: int) -> Bgr:
    height = round((1000 * kilopixels * 9 / 16) ** 0.5)
    return cv2.resize(to_bgr(COFFEE), (height * 16 // 9, height))


class Cases:
    """Each method prepares an input of some size, and returns the work to time."""

    def __init__(self, bundle: Path, folder: Path, stack: ExitStack) -> None:
        self._bundle, self._folder, self._stack = bundle, folder, stack

    def _command(self, *arguments: object) -> Work:
        return _running("--model", self._bundle, "--classes", self._folder / "classes.db", *arguments)

    def _detector(self, **options: object) -> Detector:
        return self._stack.enter_context(Detector(self._bundle, self._folder / "classes.db", **options))

    def python_100_frames_of_kilopixels(self, size: int) -> Work:
        detector, frame = self._detector(only=["cat"]), _frame(size)
        detector.detect(frame)
        return lambda: [detector.detect(frame) for _ in range(100)]

    def http_20_posts_of_kilopixels(self, size: int) -> Work:
        jpeg = encode(_frame(size))
        api = self._stack.enter_context(peers.service(self._folder, "--model", self._bundle, "--only", "cat"))
        return lambda: [api("POST", "/api/detect", jpeg) for _ in range(20)]

    def command_folder_of_pictures(self, size: int) -> Work:
        (pictures := self._folder / "pictures").mkdir()
        for number in range(size):
            (pictures / f"{number}.jpg").symlink_to(COFFEE)
        return self._command("--source", pictures, "--only", "cat", "--headless")

    def command_adding_classes(self, size: int) -> Work:
        return self._command("--source", COFFEE, "--headless", "--add-class", ",".join(map(str, range(size))))

    def python_adding_classes_one_by_one(self, size: int) -> Work:
        detector = self._detector()
        return lambda: [detector.add_class(str(number)) for number in range(size)]

    def command_start_with_classes(self, size: int) -> Work:
        self.command_adding_classes(size)()
        return self._command("--source", COFFEE, "--headless")

    def python_teaching_examples(self, size: int) -> Work:
        detector = self._detector()
        examples = [Example(*tiny.scene((tiny.RED, n % 6, n % 5), seed=n)) for n in range(size)]
        return lambda: detector.add_class("red", examples)

    def command_eval_of_pictures(self, size: int) -> Work:
        return self._command("eval", "--data", labelled.write_coco(self._folder / "data", labelled.squares(size)))

    def service_100_frames_from_each_of_cameras(self, size: int) -> Work:
        urls = [self._stack.enter_context(peers.mjpeg_camera(to_bgr(COFFEE))).url for _ in range(size)]
        return self._command(
            *(f"--source={url}" for url in urls), "--only", "cat", "--headless", "--max-stale", 0, "--max-frames", 100
        )


SIZES = {
    "python_100_frames_of_kilopixels": (830, 8300),
    "http_20_posts_of_kilopixels": (830, 8300),
    "command_folder_of_pictures": (500, 5000),
    "command_adding_classes": (410, 4096),
    "python_adding_classes_one_by_one": (410, 4096),
    "command_start_with_classes": (410, 4096),
    "python_teaching_examples": (50, 500),
    "command_eval_of_pictures": (100, 1000),
    "service_100_frames_from_each_of_cameras": (1, 8),
}


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(SIZES)))
@click.option("--model", type=EXISTING, help="A bundle.  [default: the tiny test model]")
def main(cases: tuple[str, ...], model: Path | None) -> None:
    with tempfile.TemporaryDirectory() as root:
        bundle = model or tiny.write_bundle(Path(root))
        rows = []
        for name in cases or SIZES:
            seconds = []
            for size in SIZES[name]:
                with ExitStack() as stack:
                    prepare = getattr(Cases(bundle, Path(tempfile.mkdtemp(dir=root)), stack), name)
                    seconds.append(seconds_of(prepare(size)))
            rows.append((name.replace("_", " "), *SIZES[name], *seconds, seconds[1] / seconds[0]))
    help_seconds = seconds_of(_running("--help"))
    show(("", "small", "large", "small s", "large s", "ratio"), [*rows, ("--help", None, None, help_seconds)], 2)


if __name__ == "__main__":
    main()
