"""A run's figures in Prometheus's format."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from asd_edge.service.scene import Scene


class _SceneCollector(Collector):
    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def collect(self) -> Iterator[Metric]:
        scene = self._scene
        frames = CounterMetricFamily("asd_edge_frames", "Frames analysed.", labels=["source"])
        inferences = CounterMetricFamily("asd_edge_inferences", "Frames that the network ran on.", labels=["source"])
        up = GaugeMetricFamily("asd_edge_source_up", "1 while frames come.", labels=["source"])
        latency = GaugeMetricFamily("asd_edge_latency_seconds", "From capture to boxes.", labels=["source"])
        objects = GaugeMetricFamily("asd_edge_objects", "Boxes in the newest frame.", labels=["source", "class"])
        for source, pace in scene.paces.items():
            frames.add_metric([source.name], pace.frames)
            inferences.add_metric([source.name], pace.inferences)
            up.add_metric([source.name], scene.is_flowing(source))
            latency.add_metric([source.name], pace.latency_seconds)
            names = scene.newest[source].detections.names if scene.is_flowing(source) else []
            for name, count in Counter(names).items():
                objects.add_metric([source.name, name], count)
        crossings = CounterMetricFamily(
            "asd_edge_crossings",
            "Tracks counted at a line or zone.",
            labels=["source", "counter", "class", "direction"],
        )
        for row in scene.counting.totals():
            crossings.add_metric([row[key] for key in ("source", "counter", "name", "direction")], row["total"])
        classes = GaugeMetricFamily("asd_edge_classes", "Classes looked for.", len(scene.detector.catalog.live.matrix))
        yield from (frames, inferences, up, latency, objects, crossings, classes)


def registry(scene: Scene) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_SceneCollector(scene))
    ProcessCollector(registry=collectors)
    return collectors
