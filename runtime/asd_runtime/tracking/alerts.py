"""Rules on zones, each of which raises one alert per occasion."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name
from asd_runtime.common.states import State, state_of
from asd_runtime.tracking.crossing import Occupant

# A broken track is counted twice for a moment, and a missed one not at all.
_OVER_SECONDS = 1.0  # A zone must be over its limit this long,
_CALM_SECONDS = 5.0  # and then within it this long before that is a new occasion.


@dataclass(frozen=True)
class Rule:
    kind: Literal["dwell", "max-inside"]
    zone: str
    limit: float  # seconds, or objects

    @classmethod
    def of(cls, kind: Literal["dwell", "max-inside"], zone: str, limit: object) -> "Rule":
        unit = "seconds" if kind == "dwell" else "objects"
        try:
            number = float(str(limit).strip().removesuffix("s"))
        except ValueError:
            number = -1
        if not 0 <= number < 1e9 or (kind == "max-inside" and not number.is_integer()) or not zone.strip():
            raise AsdError(
                f"Cannot read the {kind} rule {zone}={limit}", f"Give a zone and a number of {unit}: bay=30."
            )
        return cls(kind, clean_name(zone), number)


def parse_rule(kind: Literal["dwell", "max-inside"], text: str) -> Rule:
    """Read `ZONE=NUMBER`."""
    zone, _, limit = text.rpartition("=")
    return Rule.of(kind, zone, limit)


class Alarm:
    """One camera's rules."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = tuple(dict.fromkeys(rules))
        # By each rule's position:
        self._dwellers: dict[int, list[int]] = {}  # the tracks inside that have raised it
        self._over_since: dict[int, float] = {}
        self._last_over: dict[int, float] = {}  # in an occasion that has raised it

    def due(self, zones: Mapping[str, Mapping[int, Occupant]], clock: float) -> Iterator[tuple[Rule, int]]:
        """The rules that have just been broken, each with the track that broke it. `zones` has each one's occupants."""
        for position, rule in enumerate(self.rules):
            occupants = zones.get(rule.zone, {})
            if rule.kind == "dwell":
                overdue = [track for track, each in occupants.items() if each.last_seen - each.since >= rule.limit]
                yield from ((rule, track) for track in overdue if track not in self._dwellers.get(position, ()))
                self._dwellers[position] = overdue
            elif self._begins_an_occasion(position, len(occupants) > rule.limit, clock):
                yield rule, max(occupants, key=lambda track: occupants[track].since)

    def state(self) -> State:
        return state_of(self, "_dwellers", "_over_since", "_last_over")

    def restore(self, state: State) -> None:
        vars(self).update(state)

    def _begins_an_occasion(self, position: int, is_over: bool, clock: float) -> bool:
        if clock - self._last_over.get(position, clock) >= _CALM_SECONDS and position not in self._over_since:
            del self._last_over[position]
        if not is_over:
            self._over_since.pop(position, None)
            return False
        has_lasted = clock - self._over_since.setdefault(position, clock) >= _OVER_SECONDS
        is_raised = position in self._last_over
        if is_raised or has_lasted:
            self._last_over[position] = clock
        return has_lasted and not is_raised
