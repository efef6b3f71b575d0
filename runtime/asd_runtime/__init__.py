"""From a bundle to detections: formats, back ends, classes and the camera loop."""
