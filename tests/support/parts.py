"""What is behind a `Detector`, for tests of what its public methods do not offer."""

from asd_runtime.inference.layout import Layout
from asd_runtime.inference.watch import Shot, Watch
from tests.support.tiny import RED, scene


def library_of(detector):
    return detector._library


def pipeline_of(detector):
    return detector._pipeline


def class_inputs(detector, threshold=0):
    return library_of(detector).matrix().inputs(threshold)


def columns(detector):
    return {
        entry.name: (entry.kind, entry.column.weights.tobytes(), entry.column.bias, entry.threshold)
        for entry in library_of(detector).in_use()
    }


def teach_best_box_only(detector, example, name="red"):
    """The tiny model also fires, less surely, on each dark part of a square. The threshold leaves those out."""
    detector.add_class(name, example)
    scores = detector.detect(scene((RED, 2, 2))[0]).confidence
    detector.add_class(name, threshold=float(scores[:2].mean()))


class Viewer:
    """A camera's memory in a detector's pipeline, fed with frames by hand at 25 a second."""

    def __init__(self, detector, *, exact=False, max_stale=2.0, layout=None, threshold=0.1):
        self.detector, self.threshold, self.frames = detector, threshold, 0
        self.watch = Watch(0 if exact else max_stale)
        self.layout = layout or Layout()

    def shot(self, picture, **options):
        self.frames += 1
        return Shot(
            self.watch,
            picture,
            self.frames / 25,
            library_of(self.detector).matrix(),
            self.threshold,
            self.layout,
            **options,
        )

    def see(self, picture, **options):
        return pipeline_of(self.detector).follow([self.shot(picture, **options)])[0]

    def features_after(self, picture):
        """Of every region of the whole view."""
        self.see(picture)
        return self.watch.memories[None].regions.features.copy()
