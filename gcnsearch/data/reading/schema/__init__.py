"""Mapping array axes and table columns to frames, people, joints and channels."""
