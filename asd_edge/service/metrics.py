"""A run's figures in Prometheus's format."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from asd_edge.service.scene import Scene
from asd_runtime.classes.library import ClassLibrary


class _SceneCollector(Collector):
    def __init__(self, scene: Scene, library: ClassLibrary) -> None:
        self._scene, self._library = scene, library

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
            for name, count in Counter(newest.detections.names if newest and flowing else []).items():
                objects.add_metric([camera.name, name], count)
        crossings = CounterMetricFamily(
            "asd_edge_crossings",
            "Tracks counted at a line or zone.",
            labels=["source", "counter", "class", "direction"],
        )
        for row in (row for camera in scene.cameras for row in camera.totals()):
            crossings.add_metric([row[key] for key in ("source", "counter", "name", "direction")], row["total"])
        inside = GaugeMetricFamily("asd_edge_inside", "Tracks inside a zone now.", labels=["source", "counter"])
        for camera in scene.cameras:
            for counter, counts in camera.counts().items():
                if "inside" in counts:
                    inside.add_metric([camera.name, counter.name], counts["inside"])
        classes = GaugeMetricFamily("asd_edge_classes", "Classes looked for.", len(self._library.matrix()))
        yield from (frames, inferences, computed, share, stale, up, latency, objects, crossings, inside, classes)


def registry(scene: Scene, library: ClassLibrary) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_SceneCollector(scene, library))
    ProcessCollector(registry=collectors)
    return collectors
