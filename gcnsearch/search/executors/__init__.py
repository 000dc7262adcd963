"""Executors run jobs: in this process, in local workers, or on Ray Tune."""

from gcnsearch.search.executors.base import Executor, InlineExecutor
from gcnsearch.search.executors.factory import open_executor
from gcnsearch.search.executors.resources import Resources

__all__ = ["Executor", "InlineExecutor", "Resources", "open_executor"]
