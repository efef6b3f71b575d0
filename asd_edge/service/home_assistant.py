"""Each camera's state as retained MQTT messages, and the ones by which Home Assistant discovers it."""

import json
import re
from importlib.metadata import version
from typing import Any

from anyascii import anyascii

from asd_runtime.cameras.camera import Camera
from asd_runtime.common.files import fingerprint

BIRTH_TOPIC = "homeassistant/status"  # Home Assistant says `online` here when it starts.
_ORIGIN = {"name": "asd-edge", "sw_version": version("asd-edge")}


class Device:
    """A camera. Each figure has a topic of its own, so that no name of the user's ever stands in a template."""

    def __init__(self, prefix: str, camera: Camera) -> None:
        self._prefix, self._camera = prefix, camera
        self._topic = f"{prefix}/camera/{_slug(camera.name)}"
        self._id = f"asd-edge-{fingerprint(prefix, camera.name)}"
        self.status_topic, self.snapshot_topic = f"{self._topic}/status", f"{self._topic}/snapshot"
        self.discovery_filter = f"homeassistant/+/{self._id}/+/config"

    def states(self) -> dict[str, str]:
        """Payloads by topic."""
        is_online = self._camera.health.frames and not self._camera.source.problem
        states = {self.status_topic: "online" if is_online else "offline"}
        for counter, counts in self._camera.counting.counts().items():
            states |= {self._count_topic(counter, direction): str(count) for direction, count in counts.items()}
        return states

    def discovery(self) -> dict[str, str]:
        """Each entity's configuration by topic."""
        connected = {"name": "Connected", "device_class": "connectivity", "state_topic": self.status_topic}
        messages = self._entity(
            "binary_sensor",
            "connected",
            connected | {"payload_on": "online", "payload_off": "offline"},
            outlasts_camera=True,
        )
        if self._camera.settings.rules:
            image = {"name": "Last alert", "image_topic": self.snapshot_topic, "content_type": "image/jpeg"}
            messages |= self._entity("image", "snapshot", image, outlasts_camera=True)
        for counter, counts in self._camera.counting.counts().items():
            for direction in counts:
                sensor = {
                    "name": f"{counter} {direction}",
                    "state_topic": self._count_topic(counter, direction),
                    "state_class": "measurement" if direction == "inside" else "total_increasing",
                    "unit_of_measurement": "objects",
                }
                messages |= self._entity("sensor", f"{_slug(counter)}-{direction}", sensor, outlasts_camera=False)
        return messages

    def _count_topic(self, counter: str, direction: str) -> str:
        return f"{self._topic}/{_slug(counter)}/{direction}"

    def _entity(self, component: str, key: str, own: dict[str, Any], *, outlasts_camera: bool) -> dict[str, str]:
        needed = [f"{self._prefix}/status", *([] if outlasts_camera else [self.status_topic])]
        shared = {
            "unique_id": f"{self._id}-{key}",
            "availability": [{"topic": topic} for topic in needed],
            "availability_mode": "all",
            "device": {"identifiers": [self._id], "name": self._camera.name, "manufacturer": "asd-edge"},
            "origin": _ORIGIN,
        }
        return {f"homeassistant/{component}/{self._id}/{key}/config": json.dumps(own | shared)}


def _slug(name: str) -> str:
    """Only the characters that a discovery topic may have. Different names stay different."""
    plain = re.sub(r"[^a-z0-9_]+", "-", anyascii(name).lower()).strip("-")[:40]
    return plain if plain == name else f"{plain}-{fingerprint(name)[:6]}"
