"""Devices, worker processes and time budgets."""
