"""The interface through which evaluation, prediction, live labelling and ONNX export use a model."""

import os
from typing import Protocol, Self

import torch
from torch import Tensor, nn

from gcnsearch.data.dataset import ReadSettings
from gcnsearch.models.model import Provenance, Signature, load_model
from gcnsearch.runtime.device import Runtime
from gcnsearch.utils.files import StrPath


class Predictor(Protocol):
    """A classifier of raw keypoints. `Model` implements it; an ensemble or a calibrated model can too."""

    @property
    def signature(self) -> Signature:
        """The layout, channels and person count of the input, and the classes of the output."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names in the order of the logits, equal to `signature.classes`."""

    @property
    def provenance(self) -> Provenance:
        """The training data, for leak detection, reliability checks and segmentation."""

    @property
    def read_settings(self) -> ReadSettings:
        """The settings with which to read new files so that they match the training data."""

    @property
    def device(self) -> torch.device:
        """The device on which `compute_logits` expects its arguments."""

    def eval(self) -> Self:
        """Switch to evaluation mode, as `nn.Module.eval` does. Callers do so before `compute_logits`."""

    def compute_logits(self, keypoints: Tensor, lengths: Tensor) -> Tensor:
        """Classify a batch of clips, without gradients.

        Args:
            keypoints: Raw float32 keypoints (N, C, T, V, M), NaN where missing. M may differ from
                `signature.people`, and the score channel may be present or absent.
            lengths: The frame count of each clip, (N,).

        Returns:
            The logits, (N, len(classes)).
        """

    def create_export_module(self) -> nn.Module:
        """Return a module for `torch.export` that maps NaN-padded keypoints (N, C, T, V, M) to logits.

        The module is in evaluation mode, in float32 on the CPU, and no parameter requires gradients. The
        predictor itself is unchanged.
        """


def load_predictor(model: Predictor | StrPath, device: str | None = None) -> Predictor:
    """Return `model` in evaluation mode. A path is loaded onto `device`; a predictor keeps its device."""
    if isinstance(model, str | os.PathLike):
        return load_model(model).to(Runtime.choose(device).device)
    return model.eval()
