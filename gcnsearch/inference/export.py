"""Exporting a model as one ONNX file that maps raw keypoints to logits."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from gcnsearch.data.clip import Channels, Coordinates
from gcnsearch.models.model import Signature
from gcnsearch.models.predictor import Predictor, load_predictor
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath, atomic_write, require_unused_path
from gcnsearch.utils.schema import StoredModel

LOGIT_TOLERANCE = 1e-4  # absolute; it grows in proportion to the largest logit if that exceeds 10
_REQUIRED_PACKAGES = ("onnx", "onnxscript", "onnxruntime")
_VERIFICATION_SIZES = ((1, 23), (7, 61))  # (clip count, frame count), both different from the traced input's


class OnnxMetadata(StoredModel):
    """The metadata properties of an exported file. Each value is stored as JSON text."""

    classes: list[str]
    layout: dict[str, Any]  # the content of a layout file
    channels: Channels
    coordinates: Coordinates | None
    frame_range: tuple[int, int] | None = Field(alias="frames")  # the training clips' 5th and 95th percentile


class ExportRecord(StoredModel):
    """The result of `export`, and its `--json` object."""

    file: str
    input_shape: list[int | str] = Field(alias="input")  # a dynamic axis is given by its name
    dtype: str
    channels: Channels
    classes: list[str]
    max_difference: float = Field(alias="largest_difference")  # between ONNX Runtime's and torch's logits


def export(model: Predictor | StrPath, out: StrPath) -> dict[str, Any]:
    """Write a model and its preprocessing as an ONNX file, after verifying it with ONNX Runtime.

    The file's input `keypoints` is float32 (clips, channels, frames, joints, people), with NaN for missing
    values and padding. The clip and frame counts are dynamic. Its output is `logits` (clips, classes).

    Args:
        model: A model file, a training directory, or a loaded model or other `Predictor`.
        out: The file to create.

    Returns:
        The `file`, its `input` shape, `dtype`, `channels` and `classes`, and the `largest_difference` between
        ONNX Runtime's logits and torch's.

    Raises:
        InputError: If the `onnx` extra is not installed, `out` exists, torch cannot export the model, or the
            logits differ by more than `LOGIT_TOLERANCE`.
    """
    if missing_packages := [name for name in _REQUIRED_PACKAGES if find_spec(name) is None]:
        raise InputError(
            f"export needs {', '.join(missing_packages)}",
            "Install gcnsearch's `onnx` extra: in its source directory, run pip install '.[onnx]'.",
        )
    path = Path(out)
    predictor = load_predictor(model, "cpu")
    require_unused_path(path)
    signature = predictor.signature
    module = predictor.create_export_module()
    content = _serialize_module(module, signature, _create_metadata(predictor))
    max_difference = _verify_logits(content, module, signature)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)
    return ExportRecord(
        file=str(path),
        input_shape=["clips", len(signature.channels), "frames", len(signature.layout), signature.people],
        dtype="float32",
        channels=signature.channels,
        classes=list(predictor.classes),
        max_difference=max_difference,
    ).to_json_data()


def _create_metadata(predictor: Predictor) -> OnnxMetadata:
    profile = predictor.provenance.activity_profile
    return OnnxMetadata(
        classes=list(predictor.classes),
        layout=predictor.signature.layout.to_data(),
        channels=predictor.signature.channels,
        coordinates=predictor.read_settings.coordinates,
        frame_range=None if profile is None else (profile.short_clip_frames, profile.long_clip_frames),
    )


def _serialize_module(module: nn.Module, signature: Signature, metadata: OnnxMetadata) -> bytes:
    """Return the content of the ONNX file."""
    dynamic_axes = {0: torch.export.Dim("clips"), 2: torch.export.Dim("frames")}
    try:
        with _suppress_warnings():
            program = torch.onnx.export(
                module,
                (_generate_keypoints(signature, clip_count=3, frame_count=11),),
                input_names=["keypoints"],
                output_names=["logits"],
                dynamic_shapes=(dynamic_axes,),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"torch cannot export this model: {cause}", "Check the model's plugin modules."
        ) from error
    assert program is not None
    for node in program.model.graph:  # the exporter records local source paths, which must not be published
        node.metadata_props.clear()
    program.model.metadata_props.update(
        {key: json.dumps(value, ensure_ascii=False) for key, value in metadata.to_json_data().items()}
    )
    return program.model_proto.SerializeToString()


def _verify_logits(content: bytes, module: nn.Module, signature: Signature) -> float:
    """Return the largest difference between the logits of the ONNX `content` and of `module`."""
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    max_difference = 0.0
    for clip_count, frame_count in _VERIFICATION_SIZES:
        keypoints = _generate_keypoints(signature, clip_count, frame_count)
        expected = module(keypoints).numpy()
        actual = session.run(None, {"keypoints": keypoints.numpy()})[0]
        difference = float(np.abs(actual - expected).max())
        tolerance = LOGIT_TOLERANCE * max(1, np.abs(expected).max() / 10)
        if not difference <= tolerance:  # also true for NaN
            raise InputError(
                f"ONNX Runtime's logits differ from torch's by {difference:.2g}, over the tolerance of "
                f"{tolerance:.2g}",
                "A module may branch on the size of its input. No file was written.",
            )
        max_difference = max(max_difference, difference)
    return max_difference


def _generate_keypoints(signature: Signature, clip_count: int, frame_count: int) -> Tensor:
    """Return random moving poses (N, C, T, V, M) that contain every kind of missing value."""
    rng = np.random.default_rng(clip_count)
    channel_count = len(signature.channels)
    pose_shape = (len(signature.layout), signature.people)
    initial_poses = rng.uniform(0.2, 0.8, (clip_count, channel_count, 1, *pose_shape))
    steps = rng.normal(0, 0.01, (clip_count, channel_count, frame_count, *pose_shape))
    is_missing_joint = rng.random((clip_count, 1, frame_count, *pose_shape)) < 0.05
    keypoints = np.where(is_missing_joint, np.nan, initial_poses + steps.cumsum(2))
    keypoints[:, :, 4] = np.nan  # an empty frame
    keypoints[1::2, :, -3:] = np.nan  # padding
    keypoints[2::3, ..., 1:] = np.nan  # absent people
    return torch.from_numpy(keypoints).float()


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """Silence the exporter's warnings about unrelated things, such as torchvision not being installed."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
