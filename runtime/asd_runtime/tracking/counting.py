"""One source's lines and zones, and turning what tracks do there into events."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from logging import getLogger
from typing import Any, Literal

from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import fingerprint
from asd_runtime.common.states import State
from asd_runtime.common.times import local_text
from asd_runtime.tracking.alerts import Alarm, Rule
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.crossing import Sides
from asd_runtime.tracking.events import Event, Instant
from asd_runtime.tracking.history import ALERT, Entry
from asd_runtime.tracking.ledger import Ledger
from asd_runtime.tracking.totals import Tally
from asd_runtime.tracking.totals_file import TotalsFile
from asd_runtime.tracking.tracker import Changes
from asd_runtime.tracking.tracks import Tracks

log = getLogger(__name__)

_MAX_COUNTERS = 64


class Counting:
    """Any thread may read and change it."""

    def __init__(
        self, source: str, given: Sequence[Counter] = (), file: TotalsFile | None = None, rules: Sequence[Rule] = ()
    ) -> None:
        """The `given` counters come from the command or the configuration. Those in the `file` were drawn."""
        self._source, self._lock = source, threading.RLock()
        self._given: dict[str, Counter] = {}
        for counter in given:
            if self._given.setdefault(counter.name, counter) != counter:
                raise AsdError(f"Two counters of {source} are called {counter.name!r}", "Give each its own name.")

        with (file or TotalsFile(None)).reading() as stored:
            drawn = stored.counters(source)
        for counter in drawn:
            if counter.name in self._given and self._given[counter.name].points != counter.points:
                log.warning("%r is given for %s, so the drawn counter of that name is not used.", counter.name, source)
        self._sides = {counter.name: Sides(counter) for counter in (*drawn, *self._given.values())}
        self._removed: dict[str, tuple[Counter, int]] = {}  # in this run, each with the number of its reset
        self._size: tuple[int, int] | None = None
        self.ledger, self.alarm = Ledger(source, file), Alarm(rules)

    # Reading

    def counters(self) -> list[Counter]:
        """In the pixels of the newest frame."""
        with self._lock:
            return [sides.counter for sides in self._sides.values()]

    def counter(self, name: str) -> Counter:
        with self._lock:
            return self._known(name).counter

    def is_given(self, name: str) -> bool:
        """Whether a counter comes from the command or the configuration, and not from the page."""
        return name in self._given

    def totals(self) -> list[dict[str, Any]]:
        """A row for each class and direction that a counter now in use has counted."""
        rows = self.ledger.totals()
        return [{**tally._asdict(), "total": total} for tally, total in rows if tally.counter in self._sides]

    def counts(self) -> dict[str, dict[str, int]]:
        """Each counter's totals by direction, over all classes. A zone's include how many are `inside`."""
        with self._lock:
            counts = {name: dict.fromkeys(sides.counter.directions, 0) for name, sides in self._sides.items()}
            for tally, total in self.ledger.totals():
                if (own := counts.get(tally.counter)) is not None:
                    own[tally.direction] = own.get(tally.direction, 0) + total
            for name, sides in self._zones():
                counts[name]["inside"] = len(sides.occupants)
            return counts

    def inside(self, seconds: float) -> dict[str, list[dict[str, Any]]]:
        """For each zone, the tracks in it and for how long each has been there, at this time on the camera's clock."""
        with self._lock:
            return {
                name: [
                    {"track": track, "name": occupant.name, "seconds": round(seconds - occupant.since, 2)}
                    for track, occupant in sides.occupants.items()
                ]
                for name, sides in self._zones()
            }

    # Changing counters

    def set_size(self, size: tuple[int, int]) -> None:
        """Keep every counter at its place in the scene, in frames of this width and height."""
        with self._lock:
            self._size = size
            self._sides = {name: Sides(sides.counter.in_frame(size)) for name, sides in self._sides.items()}

    def add_counter(self, counter: Counter) -> None:
        """It starts from zero. Totals that an earlier counter left under its name go to the resets."""
        with self._lock:
            self._check_room_for(counter.name)
            counter = self._placed(counter)
            with self.ledger.changing() as stored:
                stored.archive(self._source, counter.name)
                stored.save_counter(self._source, counter)
            self._sides[counter.name] = Sides(counter)

    def change_counter(self, name: str, counter: Counter) -> None:
        """Move or rename a drawn one. It keeps its totals and its history."""
        with self._lock:
            sides, counter = self._drawn(name), self._placed(counter)
            if counter.name != name and counter.name in self._sides:
                raise _name_taken(counter.name)
            if counter.name != name:
                self._check_no_rule_on(name)
            with self.ledger.changing() as stored:
                if counter.name != name:
                    stored.archive(self._source, counter.name)
                stored.save_counter(self._source, counter, name)
            sides.move_to(counter)
            self._sides = {sides.counter.name: sides for sides in self._sides.values()}

    def remove_counter(self, name: str) -> None:
        with self._lock:
            counter = self._drawn(name).counter
            self._check_no_rule_on(name)
            with self.ledger.changing() as stored:
                stored.delete_counter(self._source, name)
                reset = stored.archive(self._source, name)
            del self._sides[name]
            self._removed[name] = counter, reset

    def restore_counter(self, name: str) -> None:
        """Bring back one that was removed in this run, with its totals."""
        with self._lock:
            if name not in self._removed:
                raise AsdError(f"No counter {name!r} has been removed since the start", "Draw it again.")
            self._check_room_for(name)
            counter, reset = self._removed[name]
            counter = counter.in_frame(self._size) if self._size else counter
            with self.ledger.changing() as stored:
                stored.save_counter(self._source, counter)
                stored.unarchive(self._source, name, reset)
            self._sides[name] = Sides(counter)
            del self._removed[name]

    def reset(self, name: str) -> None:
        """Move a counter's totals to the resets. What is inside a zone now is its first count in."""
        with self._lock:
            sides = self._known(name)
            with self.ledger.changing() as stored:
                stored.archive(self._source, name)
            for occupant in sides.occupants.values():
                self.ledger.add_to_total(Tally(self._source, name, occupant.name, "in"))
        self.ledger.save()

    # Counting

    def events(self, now: Instant, changes: Changes) -> list[Event]:
        """Count one frame's crossings. Returns those, the alerts, and the tracks that appeared and left."""

        def each(kind: Literal["appear", "leave"], tracks: Tracks) -> list[Event]:
            rows = zip(tracks.ids.tolist(), tracks.names, tracks.boxes, strict=True)
            return [self._event(kind, now, *row) for row in rows]

        events = each("appear", changes.seen[changes.is_new]) if changes.is_new.any() else []
        with self._lock:
            for counter, sides in self._sides.items():
                for track, name, box, direction, stayed in sides.update(changes, now.clock):
                    seconds = None if stayed is None else round(stayed, 2)
                    event = self._event("cross", now, track, name, box)
                    events.append(replace(event, counter=counter, direction=direction, seconds=seconds))
                    stayed = math.nan if stayed is None else stayed
                    self.ledger.add(Entry(now.utc, counter, name, direction, stayed, len(sides.occupants)))
            events += self._alerts(now)
        return events + each("leave", changes.ended)

    def state(self) -> State:
        with self._lock:
            return {"sides": {name: sides.state() for name, sides in self._sides.items()}, "alarm": self.alarm.state()}

    def restore(self, state: State) -> None:
        self.alarm.restore(state["alarm"])
        for name in self._sides.keys() & state["sides"].keys():
            self._sides[name].restore(state["sides"][name])

    def _alerts(self, now: Instant) -> Iterator[Event]:
        zones = {name: sides.occupants for name, sides in self._zones()}
        for rule, track in self.alarm.due(zones, now.clock):
            occupant, inside = zones[rule.zone][track], len(zones[rule.zone])
            moment = datetime.fromtimestamp(now.utc, timezone.utc)
            identity = fingerprint(self._source, rule, track, round(now.utc, 3))
            event = replace(
                self._event("alert", now, track, occupant.name, occupant.box),
                counter=rule.zone,
                seconds=round(now.clock - occupant.since, 2),
                rule=rule.kind,
                inside=inside,
                at=local_text(now.utc),
                id=identity,
                snapshot=f"{moment:%Y%m%dT%H%M%SZ}-{identity}.jpg",
            )
            self.ledger.add(Entry(now.utc, rule.zone, occupant.name, ALERT, inside=inside, alert=event.record()))
            yield event

    def _event(
        self, kind: Literal["appear", "leave", "cross", "alert"], now: Instant, track: int, name: str, box: Floats
    ) -> Event:
        return Event(kind, self._source, round(now.time, 3), track, name, tuple(box.astype(float).round(1).tolist()))

    def _zones(self) -> list[tuple[str, Sides]]:
        return [(name, sides) for name, sides in self._sides.items() if sides.counter.kind == "zone"]

    def _drawn(self, name: str) -> Sides:
        if name in self._given:
            raise AsdError(f"{name!r} is set in the command or the configuration", "Change it there.")
        return self._known(name)

    def _known(self, name: str) -> Sides:
        if name not in self._sides:
            raise AsdError(f"{self._source} has no counter {name!r}", "It may have been removed.")
        return self._sides[name]

    def _check_no_rule_on(self, name: str) -> None:
        if any(rule.zone == name for rule in self.alarm.rules):
            raise AsdError(f"An alert is set for {name!r}, and would stop", "Take it out of the configuration first.")

    def _placed(self, counter: Counter) -> Counter:
        if self._size and counter.is_outside(*self._size):
            width, height = self._size
            raise AsdError(f"That {counter.kind} lies outside the {width}×{height} frame", "Give it in those pixels.")
        return replace(counter, size=self._size)

    def _check_room_for(self, name: str) -> None:
        if name in self._sides:
            raise _name_taken(name)
        if len(self._sides) >= _MAX_COUNTERS:
            raise AsdError(f"A source can have {_MAX_COUNTERS} counters", "Remove one first.")


def _name_taken(name: str) -> AsdError:
    return AsdError(f"There is already a counter {name!r}", "Give another name, or remove that one.")
