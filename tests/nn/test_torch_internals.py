"""Private torch APIs are used only in `torch_internals.py`."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TORCH_INTERNALS = ROOT / "gcnsearch/nn/backends/torch_internals.py"
PRIVATE_PATH = re.compile(r"torch(\.\w+)*\.(_[^_]|ops\b|native_|batch_norm_)")
PRIVATE_ATTRIBUTE = re.compile(r"_(modules|parameters|buffers|version|\w+_hooks|global_\w+)|kineto_results")
# `runtime` cannot import `nn`. It only preloads this module, and calls nothing in it.
ALLOWED_USES = {("gcnsearch/runtime/device.py", "torch._dynamo")}


def find_private_uses(source):
    uses = set()
    for node in ast.walk(ast.parse(source)):
        paths = []
        if isinstance(node, ast.Import):
            paths = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            paths = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            paths = [node.value]
        elif isinstance(node, ast.Attribute):
            paths = [ast.unparse(node)]
            if PRIVATE_ATTRIBUTE.fullmatch(node.attr) and ast.unparse(node.value) != "self":
                uses.add(node.attr)
        uses.update(filter(PRIVATE_PATH.match, paths))
    return uses


@pytest.mark.slow
def test_private_torch_apis_occur_only_in_torch_internals():
    paths = [*ROOT.glob("gcnsearch/**/*.py"), *ROOT.glob("plugins/**/*.py")]
    paths.remove(TORCH_INTERNALS)
    uses = {
        (path.relative_to(ROOT).as_posix(), use)
        for path in paths
        for use in find_private_uses(path.read_text(encoding="utf-8"))
    }
    assert uses - ALLOWED_USES == set()


@pytest.mark.parametrize(
    ("source", "is_private"),
    [
        ("torch._C._len_torch_dispatch_stack()", True),
        ("torch.ops.mkldnn._convolution_pointwise", True),
        ("import torch.utils._python_dispatch", True),
        ("from torch.nn.modules.batchnorm import _BatchNorm", True),
        ("import_module('torch._dynamo')", True),
        ("module._forward_hooks", True),
        ("torch_module._global_backward_hooks", True),
        ("tensor._version", True),
        ("torch.__version__", False),
        ("torch.autograd.graph.saved_tensors_hooks", False),
        ("self._version", False),
    ],
)
def test_find_private_uses_classifies_source(source, is_private):
    assert bool(find_private_uses(source)) == is_private
