"""Scoring detections against a labelled dataset."""
