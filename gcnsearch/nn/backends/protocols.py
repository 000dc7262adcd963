"""What the backends read from the layers in `gcnsearch.nn.layers`."""

from typing import ClassVar, Protocol

from torch import Tensor, nn


class ConvLayer(Protocol):
    sums_subsets: ClassVar[bool]
    weight: nn.Parameter  # (out_channels, kernel or subsets, in_channels / groups)
    bias: nn.Parameter
    stride: int
    padding: int
    dilation: int
    groups: int

    def __call__(self, x: Tensor) -> Tensor: ...

    def compute_total_bias(self) -> Tensor: ...


class NormLayer(Protocol):
    training: bool

    def __call__(self, x: Tensor) -> Tensor: ...

    def compute_scale_and_shift(self) -> tuple[Tensor, Tensor]: ...


class ConvNormLayer(Protocol):
    @property
    def conv(self) -> ConvLayer: ...

    @property
    def bn(self) -> NormLayer: ...

    def __call__(self, x: Tensor, add: Tensor | None = None, *, relu: bool = False) -> Tensor: ...
