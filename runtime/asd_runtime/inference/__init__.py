"""From a picture to detections. `pipeline` is the way in."""
