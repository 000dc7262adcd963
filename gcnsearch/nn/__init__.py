"""The network, and the contracts and layers for writing module plugins."""

from gcnsearch.nn.backends.context import plain_paths
from gcnsearch.nn.backends.convolution import safe_conv2d
from gcnsearch.nn.backends.matmul import matmul
from gcnsearch.nn.block import Block, State
from gcnsearch.nn.contracts import (
    Attention,
    Auxiliary,
    Basis,
    Context,
    EdgeSpatial,
    GraphModule,
    Links,
    Module,
    Spatial,
    Temporal,
    Window,
)
from gcnsearch.nn.layers import Conv, ConvNorm, Dropout, Norm, SubsetConv
from gcnsearch.nn.network import Network, Task

__all__ = [
    "Attention",
    "Auxiliary",
    "Basis",
    "Block",
    "Context",
    "Conv",
    "ConvNorm",
    "Dropout",
    "EdgeSpatial",
    "GraphModule",
    "Links",
    "Module",
    "Network",
    "Norm",
    "Spatial",
    "State",
    "SubsetConv",
    "Task",
    "Temporal",
    "Window",
    "matmul",
    "plain_paths",
    "safe_conv2d",
]
