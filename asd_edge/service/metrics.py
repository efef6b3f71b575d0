"""A run's figures in Prometheus's format."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from asd_edge.service.scene import Scene
from asd_runtime.cameras.camera import Camera


class _SceneCollector(Collector):
    def __init__(self, scene: Scene) -> None:
        self._scene, self._library = scene, scene.library

    def collect(self) -> Iterator[Metric]:
        scene = self._scene
        frames = CounterMetricFamily("asd_edge_frames", "Frames analysed.", labels=["source"])
        inferences = CounterMetricFamily("asd_edge_inferences", "Frames that the network ran on.", labels=["source"])
        computed = CounterMetricFamily(
            "asd_edge_computed_frames", "Tokens computed, in whole frames.", labels=["source"]
        )
        share = GaugeMetricFamily("asd_edge_computed_share", "The share of tokens computed of late.", labels=["source"])
        stale = GaugeMetricFamily("asd_edge_stale_seconds", "How long a change has waited.", labels=["source"])
        up = GaugeMetricFamily("asd_edge_source_up", "1 while frames come.", labels=["source"])
        latency = GaugeMetricFamily("asd_edge_latency_seconds", "From capture to boxes.", labels=["source"])
        objects = GaugeMetricFamily("asd_edge_objects", "Boxes in the newest frame.", labels=["source", "class"])
        for camera in scene.cameras:
            health, newest, flowing = camera.health, camera.newest, scene.is_flowing(camera)
            frames.add_metric([camera.name], health.frames)
            inferences.add_metric([camera.name], health.inferences)
            computed.add_metric([camera.name], health.computed_frames)
            share.add_metric([camera.name], health.computed_share)
            stale.add_metric([camera.name], health.stale_seconds)
            up.add_metric([camera.name], flowing)
            latency.add_metric([camera.name], health.latency_seconds)
            seen = Counter(newest.detections.names if newest and flowing else [])
            for name, count in (dict.fromkeys(self._names_of(camera), 0) | seen).items():
                objects.add_metric([camera.name, name], count)
        crossings = CounterMetricFamily(
            "asd_edge_crossings",
            "Tracks counted at a line or zone.",
            labels=["source", "counter", "class", "direction"],
        )
        for camera in scene.cameras:
            for labels, total in self._totals_of(camera).items():
                crossings.add_metric([camera.name, *labels], total)
        inside = GaugeMetricFamily("asd_edge_inside", "Tracks inside a zone now.", labels=["source", "counter"])
        for camera in scene.cameras:
            for counter, counts in camera.counting.counts().items():
                if "inside" in counts:
                    inside.add_metric([camera.name, counter], counts["inside"])
        classes = GaugeMetricFamily("asd_edge_classes", "Classes looked for.", len(self._library.matrix()))
        yield from (frames, inferences, computed, share, stale, up, latency, objects, crossings, inside, classes)

    def _names_of(self, camera: Camera) -> Sequence[str]:
        return self._library.matrix(camera.settings.classes).names

    def _totals_of(self, camera: Camera) -> dict[tuple[str, str, str], int]:
        """Every series starts at zero, or `increase` would miss its first count."""
        zeros = {
            (counter.name, name, direction): 0
            for counter in camera.counting.counters()
            for name in self._names_of(camera)
            for direction in counter.directions
        }
        return zeros | {
            (row["counter"], row["name"], row["direction"]): row["total"] for row in camera.counting.totals()
        }


def registry(scene: Scene) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_SceneCollector(scene))
    ProcessCollector(registry=collectors)
    return collectors
