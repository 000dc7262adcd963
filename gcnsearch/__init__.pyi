# The public names. `__init__.py` loads each on first use.

from .benchmark.suite import bench as bench
from .data.dataset import Dataset as Dataset
from .data.layout import Layout as Layout, load_layout as load_layout
from .evaluation.score_files import write_scores as write_scores
from .inference.export import export as export
from .inference.live import LiveLabeller as LiveLabeller, find_segments as find_segments
from .inference.prediction import predict as predict
from .models.factory import build_model as build_model, from_published as from_published
from .models.model import load_model as load_model
from .plugin_tools.checks import check_plugin as check_plugin
from .plugin_tools.scaffold import new_plugin as new_plugin
from .reporting.page import report as report
from .search.lookup import judge_strategy as judge_strategy
from .search.study import load_study as load_study
from .space.architecture import Architecture as Architecture
from .space.loading import load_architecture as load_architecture, load_space as load_space
from .space.space import Space as Space
from .utils.errors import InputError as InputError, WorkerError as WorkerError
from .utils.progress import show_progress as show_progress
from .utils.registry import list_plugins as list_plugins, use_plugin as use_plugin
from .workflows.compare import compare as compare
from .workflows.convert import convert as convert
from .workflows.evaluate import evaluate as evaluate
from .workflows.import_dataset import (
    import_dataset as import_dataset,
    open_dataset as open_dataset,
)
from .workflows.inspect import inspect as inspect
from .workflows.resume import resume as resume
from .workflows.retrain import retrain as retrain
from .workflows.search import run as run
