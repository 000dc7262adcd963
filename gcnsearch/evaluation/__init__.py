"""Scoring, metrics, statistics and baselines."""
