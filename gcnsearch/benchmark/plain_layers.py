"""The baseline's building blocks: ordinary torch calls on features (N, C, T, V), with nothing fused or cached."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional


class PlainNetwork(nn.Module):
    """A network defined by `forward_function(network, x)`, which calls the methods below.

    Each tensor is created on first use, under its key in the published model's state dict. The authors' weights
    can therefore be loaded, to verify the baseline.
    """

    def __init__(
        self, forward_function: Callable[..., Tensor], graphs: dict[str, Tensor], class_count: int
    ) -> None:
        super().__init__()
        self.forward_function = forward_function
        self.graphs = graphs
        self.class_count = class_count
        self.tensors: dict[str, Tensor] = {}

    def forward(self, x: Tensor, *arguments: Tensor) -> Tensor:
        return self.forward_function(self, x, *arguments)

    def list_parameters(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors.values() if tensor.requires_grad]

    def get_tensor(
        self, key: str, like: Tensor, create: Callable[[], Tensor], trainable: bool = True
    ) -> Tensor:
        """Return the tensor stored under `key`. On first use, create it on the device of `like`."""
        if key not in self.tensors:
            self.tensors[key] = create().to(like.device, torch.float32).clone().requires_grad_(trainable)
        return self.tensors[key]

    def get_weight_and_bias(self, key: str, x: Tensor, *shape: int) -> tuple[Tensor, Tensor]:
        bound = torch.Size(shape[1:]).numel() ** -0.5
        weight = self.get_tensor(f"{key}.weight", x, lambda: torch.empty(shape).uniform_(-bound, bound))
        return weight, self.get_tensor(f"{key}.bias", x, lambda: torch.zeros(shape[0]))

    def apply_conv(
        self, key: str, x: Tensor, width: int, kernel: int = 1, stride: int = 1, dilation: int = 1
    ) -> Tensor:
        weight, bias = self.get_weight_and_bias(key, x, width, x.shape[1], kernel, 1)
        return functional.conv2d(
            x, weight, bias, (stride, 1), (dilation * (kernel - 1) // 2, 0), (dilation, 1)
        )

    def apply_linear(self, key: str, x: Tensor, width: int) -> Tensor:
        return functional.linear(x, *self.get_weight_and_bias(key, x, width, x.shape[-1]))

    def apply_bn(self, key: str, x: Tensor) -> Tensor:
        initializers = {
            "running_mean": torch.zeros,
            "running_var": torch.ones,
            "weight": torch.ones,
            "bias": torch.zeros,
        }
        mean, variance, weight, bias = (
            self.get_tensor(
                f"{key}.{name}", x, partial(initializer, x.shape[1]), trainable="running" not in name
            )
            for name, initializer in initializers.items()
        )
        return functional.batch_norm(x, mean, variance, weight, bias, self.training)

    def apply_conv_bn(
        self, key: str, x: Tensor, width: int, kernel: int = 1, stride: int = 1, dilation: int = 1
    ) -> Tensor:
        return self.apply_bn(f"{key}.bn", self.apply_conv(f"{key}.conv", x, width, kernel, stride, dilation))

    def apply_pointwise_bn(self, key: str, x: Tensor, width: int, stride: int = 1) -> Tensor:
        """Apply a pointwise convolution and batch norm, keyed as items 0 and 1 of an `nn.Sequential`."""
        return self.apply_bn(f"{key}.1", self.apply_conv(f"{key}.0", x, width, stride=stride))

    def apply_shortcut(self, key: str, x: Tensor, width: int) -> Tensor:
        return x if x.shape[1] == width else self.apply_pointwise_bn(key, x, width)

    def apply_residual(self, key: str, x: Tensor, width: int, stride: int, kernel: int = 1) -> Tensor:
        return x if x.shape[1] == width and stride == 1 else self.apply_conv_bn(key, x, width, kernel, stride)

    def apply_stem(self, key: str, x: Tensor, *, per_person: bool) -> Tensor:
        clips, channels, frames, joints, people = x.shape
        x = self.apply_bn(
            key, x.permute(0, 4, 3, 1, 2).reshape(clips if per_person else clips * people, -1, frames)
        )
        return x.view(clips * people, joints, channels, frames).permute(0, 2, 3, 1).contiguous()

    def apply_head(self, key: str, x: Tensor, clips: int) -> Tensor:
        return self.apply_linear(
            key, x.flatten(2).mean(2).view(clips, -1, x.shape[1]).mean(1), self.class_count
        )

    def apply_branches(
        self,
        key: str,
        x: Tensor,
        width: int,
        stride: int,
        kernel: int,
        dilations: Sequence[int],
        lean: bool = False,
    ) -> Tensor:
        """Concatenate dilated convolutions, max pooling and a pointwise branch. `lean` omits their last norms."""
        branch_count = len(dilations) + 2
        branch_width, remainder = divmod(width, branch_count)
        outputs = []
        for index in range(branch_count - 1):
            branch_key = f"{key}.branches.{index}"
            channels = branch_width + remainder if index == 0 else branch_width
            y = self.apply_pointwise_bn(branch_key, x, channels).relu_()
            if index < len(dilations):
                y = self.apply_conv(f"{branch_key}.3.conv", y, channels, kernel, stride, dilations[index])
                norm_key = f"{branch_key}.3.bn"
            else:
                y = functional.max_pool2d(y, (3, 1), (stride, 1), (1, 0))
                norm_key = f"{branch_key}.4"
            outputs.append(y if lean else self.apply_bn(norm_key, y))
        apply_pointwise = self.apply_conv if lean else self.apply_pointwise_bn
        outputs.append(apply_pointwise(f"{key}.branches.{branch_count - 1}", x, branch_width, stride=stride))
        return torch.cat(outputs, 1)

    def compute_similarity(
        self, source_key: str, target_key: str, x: Tensor, width: int, kernel: int = 1
    ) -> Tensor:
        sources = self.apply_conv(source_key, x, width // 4, kernel).flatten(1, 2).mT.contiguous()
        return sources @ self.apply_conv(target_key, x, width // 4, kernel).flatten(1, 2) / sources.shape[-1]
