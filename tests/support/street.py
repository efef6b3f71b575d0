"""A 600×400 camera whose boxes are made by hand, with its tracker and counters."""

import itertools

import numpy as np

from asd_runtime.inference.detections import Detections, Observations
from asd_runtime.pictures.geometry import Crop, areas
from asd_runtime.tracking.counters import parse_counter
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.events import Instant
from asd_runtime.tracking.tracker import Tracker

LINE = parse_counter("line", "gate=0,200,300,200")[0]
ZONE = parse_counter("zone", "bay=0,150,300,250")[0]
AREA = Crop(0, 0, 600, 400)


def observed(objects):
    """Each is (x, y, name), and optionally a score and a number for its looks: the centre of a 60-pixel box."""
    rows = [(*each, *(0.5, 0)[len(each) - 3 :]) for each in objects]
    xyxy = np.array([[x - 30, y - 30, x + 30, y + 30] for x, y, *_ in rows], np.float32).reshape(-1, 4)
    xyxy = xyxy.clip(0, np.float32([600, 400] * 2))
    names, scores, looks = ([row[column] for row in rows] for column in (2, 3, 4))
    labels = np.array([sorted(set(names)).index(name) for name in names], int)
    found = Detections(xyxy, np.float32(scores), labels, names, ["seen"] * len(names))
    features, visible = 1 + np.eye(8, dtype=np.float32)[looks], areas(xyxy) > 300
    return Observations(found[visible], np.full(visible.sum(), 0.1, np.float32), AREA, features[visible])


class Street:
    def __init__(self, counting=None, rate=10):
        self.counting, self.rate = counting or Counting("camera", [LINE]), rate
        self.tracker, self.seconds = Tracker(itertools.count(1)), 0
        self.ids, self.events = [], []  # each frame's, and all

    def play(self, frames):
        for objects in frames:
            tracked, changes = self.tracker.update(observed(objects), self.seconds)
            self.ids.append(tracked.track_id.tolist())
            self.events += self.counting.events(Instant(*[self.seconds] * 3), changes)
            self.seconds += 1 / self.rate
        return self

    def wait(self, seconds):
        return self.play([[]] * round(seconds * self.rate))

    @property
    def kinds(self):
        return [event.direction or event.event for event in self.events]

    @property
    def crossings(self):
        return [event.direction for event in self.events if event.direction]

    @property
    def all_ids(self):
        return set(itertools.chain(*self.ids))
