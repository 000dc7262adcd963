"""Assembling per-frame pose detections into clips with a stable person axis."""
