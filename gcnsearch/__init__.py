"""Find the best graph convolutional network for skeleton-action data.

Names load on first use, so that the command line starts without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gcnsearch.authoring.checks import check_plugin as check_plugin
    from gcnsearch.authoring.scaffold import new_plugin as new_plugin
    from gcnsearch.benchmark.suite import bench as bench
    from gcnsearch.data.dataset import Dataset as Dataset
    from gcnsearch.data.importing import import_dataset as import_dataset, open_dataset as open_dataset
    from gcnsearch.data.layout import Layout as Layout, load_layout as load_layout
    from gcnsearch.deployment.exporting import export as export
    from gcnsearch.deployment.live import LiveLabeller as LiveLabeller, find_segments as find_segments
    from gcnsearch.deployment.prediction import predict as predict
    from gcnsearch.errors import InputError as InputError
    from gcnsearch.inspection import inspect as inspect
    from gcnsearch.nn.building import build_model as build_model, from_published as from_published
    from gcnsearch.progress import show_progress as show_progress
    from gcnsearch.registry import list_plugins as list_plugins, use_plugin as use_plugin
    from gcnsearch.reporting.page import report as report
    from gcnsearch.reporting.workflows import (
        compare as compare,
        resume as resume,
        retrain as retrain,
        run as run,
    )
    from gcnsearch.search.lookup import judge_strategy as judge_strategy
    from gcnsearch.search.study import load_study as load_study
    from gcnsearch.space.architecture import Architecture as Architecture
    from gcnsearch.space.loading import load_architecture as load_architecture, load_space as load_space
    from gcnsearch.space.space import Space as Space
    from gcnsearch.training.converting import convert as convert
    from gcnsearch.training.fusion import evaluate as evaluate
    from gcnsearch.training.model import load_model as load_model
    from gcnsearch.training.score_files import write_scores as write_scores

_HOMES = {
    "Architecture": "space.architecture",
    "Dataset": "data.dataset",
    "InputError": "errors",
    "Layout": "data.layout",
    "LiveLabeller": "deployment.live",
    "Space": "space.space",
    "bench": "benchmark.suite",
    "build_model": "nn.building",
    "check_plugin": "authoring.checks",
    "compare": "reporting.workflows",
    "convert": "training.converting",
    "evaluate": "training.fusion",
    "export": "deployment.exporting",
    "find_segments": "deployment.live",
    "from_published": "nn.building",
    "import_dataset": "data.importing",
    "inspect": "inspection",
    "judge_strategy": "search.lookup",
    "list_plugins": "registry",
    "load_architecture": "space.loading",
    "load_layout": "data.layout",
    "load_model": "training.model",
    "load_space": "space.loading",
    "load_study": "search.study",
    "new_plugin": "authoring.scaffold",
    "open_dataset": "data.importing",
    "predict": "deployment.prediction",
    "report": "reporting.page",
    "resume": "reporting.workflows",
    "retrain": "reporting.workflows",
    "run": "reporting.workflows",
    "show_progress": "progress",
    "use_plugin": "registry",
    "write_scores": "training.score_files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gcnsearch' has no attribute '{name}'")
    return getattr(import_module(f"gcnsearch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
