"""From a bundle to detections: formats, back ends, classes and the camera loop."""

import os

# Recent ONNX Runtime wheels report usage to their maker unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
