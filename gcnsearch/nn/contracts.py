"""The base classes of module plugins, and the `Context` that their constructors receive.

Features are always (N, V, T, C): one row per person of each clip, joints, frames, channels.
A plugin's constructor takes a `Context`, then its options as typed keyword-only parameters.
"""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from gcnsearch.data.layout import Layout
from gcnsearch.nn.layers import Conv, ConvNorm, Norm
from gcnsearch.utils.registry import Plugin


@dataclass(frozen=True)
class Context:
    """The position in a network for which a module is built, with factories for initialized layers.

    Attributes:
        layout: The skeleton.
        in_channels: The number of channels of the module's input.
        out_channels: The number of channels of the module's output.
        basis: The layer's fixed graph for each subset, of shape (K, V source, V target).
        stride: The temporal stride that the module must apply.
        graph_channels: The size of the channel axis of a graph that differs by channel.
        layer: The index of the layer.
        links: The number of subsets that the network's `Links` module adds to every layer.
        input_channels: The number of channels of the network's input.
        init: The weight initialization scheme: "uniform", "normal" or "he".
    """

    layout: Layout
    in_channels: int
    out_channels: int
    basis: Tensor
    stride: int = 1
    graph_channels: int = 1
    layer: int = 0
    links: int = 0
    input_channels: int = 3
    init: str = "uniform"

    @property
    def joints(self) -> int:
        """The number of joints, V."""
        return len(self.layout)

    @property
    def subsets(self) -> int:
        """The number of subsets, K."""
        return len(self.basis)

    def conv(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        fused: int = 1,
    ) -> Conv:
        """Create an initialized convolution along time.

        Args:
            inputs: The number of input channels.
            outputs: The number of output channels.
            kernel: The odd number of taps.
            stride: The step between output frames.
            dilation: The step between taps.
            groups: The number of independent channel groups.
            fused: The number of separate convolutions whose outputs this one concatenates. It is initialized as
                they would be.

        Returns:
            A layer from (N, V, T, inputs) to (N, V, ⌈T / stride⌉, outputs).
        """
        conv = Conv(inputs, outputs, kernel, stride, dilation, groups)
        self.initialise(conv, fan_in=kernel * inputs // groups, fan_out=kernel * outputs // fused)
        return conv

    def norm(self, channels: int) -> Norm:
        """Create an initialized batch norm over a last axis of size `channels`."""
        norm = Norm(channels)
        if self.init == "normal":
            nn.init.normal_(norm.weight, 1, 0.02)
        return norm

    def conv_norm(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        dilation: int = 1,
        fused: int = 1,
    ) -> ConvNorm[Conv]:
        """Create a convolution followed by batch norm. The arguments are those of `conv`."""
        conv = self.conv(inputs, outputs, kernel, stride=stride, dilation=dilation, fused=fused)
        return ConvNorm(conv, self.norm(outputs))

    def shortcut(self, kernel: int = 1) -> nn.Module:
        """Create a residual connection from the module's input to its output.

        Args:
            kernel: The number of taps of the projection.

        Returns:
            The identity if input and output have the same shape, and otherwise a convolution with batch norm.
        """
        if self.in_channels == self.out_channels and self.stride == 1:
            return nn.Identity()
        return self.conv_norm(self.in_channels, self.out_channels, kernel, stride=self.stride)

    def initialise(self, layer: Conv | nn.Linear, *, fan_in: int, fan_out: int) -> None:
        """Initialize a layer's weight and bias in place, with the scheme `init`.

        Args:
            layer: The layer to initialize.
            fan_in: Sets the bound of the "uniform" scheme, 1 / sqrt(fan_in).
            fan_out: Sets the standard deviation of the "he" scheme, sqrt(2 / fan_out).
        """
        if self.init == "uniform":
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -(fan_in**-0.5), fan_in**-0.5)
        else:
            nn.init.normal_(layer.weight, 0, 0.02 if self.init == "normal" else (2 / fan_out) ** 0.5)
            nn.init.zeros_(layer.bias)


class Module(Plugin, nn.Module):
    """The base class of module plugins. Subclass one of its subclasses, such as `GraphModule`."""

    group = "modules"
    kind: ClassVar[str]

    def extra_loss(self) -> Tensor | None:
        """Return a scalar to add to the loss, or None. Called after each training pass that ran the module."""
        return None

    def trains_at(self, progress: float) -> bool:
        """Return whether the parameters are trainable at `progress`, the completed fraction of training."""
        return True


class Basis(Module):
    """Splits a skeleton into subsets. `forward()` returns fixed graphs (K, V source, V target)."""

    kind = "basis"


class GraphModule(Module):
    """Maps features (N, V, T, in_channels) to a graph whose last two axes are (source, target).

    The leading axes are a prefix of (clip, subset, channel), each of full size or of size 1: (V, V), (N, V, V),
    (N, K, V, V) or (N, K, graph_channels, V, V). A fixed graph for each subset is therefore (1, K, V, V).
    A layer sums its graphs and aggregates once.
    """

    kind = "graph"

    def add_to_graph(self, total: Tensor, weight: float, x: Tensor) -> Tensor | None:
        """Compute `total + weight * self(x)` in one step. Override this only if that is faster.

        Args:
            total: The sum of the preceding graphs, with all five axes.
            weight: This module's weight in the sum.
            x: Features (N, V, T, in_channels).

        Returns:
            The new sum, or None to let the layer call `forward` and add the result.
        """
        return None


class Spatial(Module):
    """`forward(x, graph)` aggregates and projects (N, V, T, in_channels) to out_channels, activated.

    `graph` is the sum of the layer's graphs: (N or 1, K or 1, graph_channels or 1, V source, V target).
    """

    kind = "spatial"
    graph_channels: int  # set by the constructor: the number of channels that each subset aggregates


class EdgeSpatial(Spatial):
    """`forward(joints, edges)` updates both states, each (N, V, T, C), and uses no graph.

    Edge v is the bone that ends at joint v. The rest of the layer is applied to both states.
    """

    graph_channels = 1


class Attention(Module):
    """Maps features (N, V, T, C) to reweighted features of the same shape."""

    kind = "attention"


class Temporal(Module):
    """Maps (N, V, T, in_channels) to (N, V, ⌈T / stride⌉, out_channels), not yet activated."""

    kind = "temporal"


class Window(Module):
    """A pathway across joints and frames at once, parallel to the main one. Shapes are as in `Temporal`."""

    kind = "window"


class Links(Module):
    """Infers graphs (N, subsets, V, V) once from the input (N, V, T, C). Every layer adds them as subsets."""

    kind = "links"
    subsets: int
    pretraining = 0.0  # the fraction of training that minimizes `pretraining_loss`; the module is then frozen

    def compute_pretraining_loss(self, x: Tensor) -> Tensor:
        """Return a scalar loss for the input `x` (N, V, T, C). Required if `pretraining` > 0."""
        raise NotImplementedError


class Auxiliary(Module):
    """A second head, used only in training. `forward(features, links, clip)` returns its loss.

    `features` are the last layer's, and `clip` is the input (clips, people, V, T, C) with all its frames.
    """

    kind = "auxiliary"

    def count_withheld_frames(self, frames: int) -> int:
        """Return how many of the last of a training clip's `frames` frames to exclude from the input."""
        return 0


# The base class that each slot of an architecture requires.
CONTRACTS: dict[str, type[Module]] = {
    "links": Links,
    "auxiliary": Auxiliary,
    "basis": Basis,
    "graphs": GraphModule,
    "spatial": Spatial,
    "attention": Attention,
    "temporal": Temporal,
    "parallel": Window,
    "merge": Temporal,
}
