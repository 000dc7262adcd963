"""Skeleton layouts, datasets and their storage, splits, readers and preprocessing."""
