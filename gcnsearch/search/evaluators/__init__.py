"""Evaluators score candidates: with shared supernet weights, or by training each one."""
