"""A model: preprocessing and a network, with the metadata that makes its file self-contained."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import Tensor, nn

from gcnsearch.data.activity import ActivityProfile
from gcnsearch.data.clip import Channels, Skeleton
from gcnsearch.data.dataset import ReadSettings
from gcnsearch.data.layout import Layout
from gcnsearch.data.people import DEFAULT_MAX_PERSON_COUNT
from gcnsearch.data.splits import TrainingClips
from gcnsearch.data.transforms.augmentation import draw_perturbation
from gcnsearch.data.transforms.preprocessor import Preprocessor, find_origin
from gcnsearch.models.model_file import (
    FORMAT_VERSION,
    ActivityRecord,
    ModelHeader,
    SignatureRecord,
    read_model_file,
    write_model_file,
)
from gcnsearch.nn.network import Network, Task
from gcnsearch.nn.slots import check_modules
from gcnsearch.space.architecture import Architecture
from gcnsearch.space.loading import BEST_FILE, parse_space, resolve_architecture
from gcnsearch.space.preprocessing import PreprocessingConfig
from gcnsearch.space.settings import Recipe
from gcnsearch.space.space import Space
from gcnsearch.storage.records import DataRecord
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath, require_unused_path
from gcnsearch.utils.schema import describe_validation_error
from gcnsearch.utils.yaml_file import Node

MODEL_FILE = "model.safetensors"
TRAINED_ON_KEY = "trained_on"  # the stored tensor of `Provenance.digests`
_AUGMENTATIONS = {"crop", "hold", "tempo", "rotation", "stretch", "proportions", "noise", "mirror", "drift"}


@dataclass(frozen=True)
class Signature:
    """The input format and the output classes of a model."""

    layout: Layout
    channels: Channels
    people: int
    classes: tuple[str, ...]
    origin: int | None = None  # the joint on which the data is already centred; see `Preprocessor`

    @property
    def skeleton(self) -> Skeleton:
        return Skeleton(self.layout, self.channels)

    def create_preprocessor(
        self, preprocessing: PreprocessingConfig, inputs: Sequence[str] = ("joint",)
    ) -> Preprocessor:
        return Preprocessor(self.layout, self.channels, self.people, preprocessing, inputs, self.origin)

    def to_record(self) -> SignatureRecord:
        return SignatureRecord(
            layout=self.layout.to_data(),
            channels=self.channels,
            person_count=self.people,
            classes=self.classes,
            origin_joint=self.origin,
        )

    @classmethod
    def from_record(cls, record: SignatureRecord, location: Path) -> Self:
        layout = Layout.from_data(record.layout, location)
        return cls(layout, record.channels, record.person_count, record.classes, record.origin_joint)

    @classmethod
    def from_clips(cls, clips: TrainingClips) -> Self:
        return cls(clips.layout, clips.channels, clips.person_count, clips.classes, find_origin(clips))


@dataclass(frozen=True)
class Provenance:
    """The training data of a model. A converted model has the defaults."""

    data: DataRecord | None = None
    digests: frozenset[int] = frozenset()  # `truncate_digest` of each training clip, for leak detection
    activity_profile: ActivityProfile | None = None

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the digests as an entry to store beside a state dict."""
        return {TRAINED_ON_KEY: torch.from_numpy(np.array(sorted(self.digests), np.int64))}


class Model(nn.Module):
    """Preprocessing followed by a network. It implements `Predictor`.

    Args:
        source: The architecture, or a space for a supernet.
        recipe: The preprocessing and training settings.
        signature: The input format and the classes.
    """

    def __init__(self, source: Architecture | Space, recipe: Recipe, signature: Signature) -> None:
        super().__init__()
        self.recipe = recipe
        self.signature = signature
        self.provenance = Provenance()
        architecture = source if isinstance(source, Architecture) else source.resolve({})
        self.preprocess = signature.create_preprocessor(recipe, architecture.inputs)
        task = Task(signature.layout, len(signature.classes), signature.people, self.preprocess.out_channels)
        self.network = Network(source, task)

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the logits."""
        return self.signature.classes

    @property
    def device(self) -> torch.device:
        return self.network.head.weight.device

    @property
    def dtype(self) -> torch.dtype:
        return self.network.head.weight.dtype

    @property
    def read_settings(self) -> ReadSettings:
        """The settings with which the training data was read, which also apply to new files."""
        data_record = self.provenance.data
        settings = ReadSettings()
        if data_record is not None and data_record.read_settings:
            settings = ReadSettings.model_validate(data_record.read_settings)
        if settings.people or self.signature.people <= DEFAULT_MAX_PERSON_COUNT:
            return settings
        return settings.model_copy(update={"people": self.signature.people})

    def forward(self, keypoints: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Classify a batch of raw clips.

        Args:
            keypoints: Raw keypoints (N, C, T, V, M), NaN where missing.
            lengths: The frame count of each clip, (N,). It is not needed if the padding is NaN.

        Returns:
            The logits, (N, len(classes)).

        Raises:
            InputError: If the shape of `keypoints` does not match the signature.
        """
        layout = self.signature.layout
        dimensions = self.preprocess.dimensions
        if (
            keypoints.ndim != 5
            or keypoints.shape[3] != len(layout)
            or not dimensions <= keypoints.shape[1] <= dimensions + 1
        ):
            raise InputError(
                f"keypoints must have shape (clips, {dimensions} or {dimensions + 1}, frames, {len(layout)}, "
                f"people), got {tuple(keypoints.shape)}",
                f"The model takes {self.signature.skeleton}.",
            )
        return self.network(self.preprocess(keypoints.to(self.dtype), lengths))

    @torch.no_grad()
    def compute_logits(self, keypoints: Tensor, lengths: Tensor) -> Tensor:
        """Run `forward` without gradients."""
        return self(keypoints, lengths)

    def create_export_module(self) -> nn.Module:
        """Return a frozen float32 copy on the CPU, in evaluation mode."""
        return copy.deepcopy(self).eval().cpu().float().requires_grad_(False)

    def augment_batch(
        self, clips: TrainingClips, rows: np.ndarray, rng: np.random.Generator, progress: float = 1
    ) -> Tensor:
        """Return the augmented network input (N, C, frames, V, M) for `rows` of `clips`.

        `progress` is the completed fraction of the training, which sets the augmentation strength.
        """
        keypoints, lengths = (
            torch.from_numpy(array).to(self.device, non_blocking=True) for array in clips.load_batch(rows)
        )
        strengths = self.recipe.apply_taper(progress).model_dump(include=_AUGMENTATIONS)
        perturbation = draw_perturbation(
            rng, len(rows), self.recipe.frames, len(clips.layout), self.preprocess.dimensions, **strengths
        )
        return self.preprocess(keypoints, lengths, perturbation)

    def save(self, path: StrPath) -> None:
        """Write a model file that `load_model` opens.

        Args:
            path: The file to create.

        Raises:
            InputError: If `path` already exists.
        """
        require_unused_path(Path(path))
        profile = self.provenance.activity_profile
        header = ModelHeader(
            version=FORMAT_VERSION,
            architecture=self.network.architecture.to_data(),
            recipe=self.recipe.model_dump(mode="json"),
            signature=self.signature.to_record(),
            data=self.provenance.data,
            activity=None if profile is None else ActivityRecord.from_profile(profile),
        )
        state = {key: tensor.contiguous() for key, tensor in self.network.state_dict().items()}
        write_model_file(Path(path), header, state | self.provenance.to_tensors())


def create_numbered_classes(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def truncate_digest(digest: str) -> int:
    """Return the first 60 bits of a hexadecimal clip digest, which fit in an int64."""
    return int(digest[:15], 16)


def find_model_file(path: StrPath) -> Path:
    """Return `path` if it is a file, or the model file of the training directory `path`."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if file.is_file():
        return file
    if (Path(path) / BEST_FILE).is_file():
        raise InputError(
            "a search directory contains no model", "Train its best architecture with `retrain` first.", path
        )
    raise InputError("model file not found", "Give a file or directory that `retrain` wrote.", path)


def load_model(path: StrPath) -> Model:
    """Load a saved model. No code from the file is run.

    Args:
        path: A model file, or the directory of a training.

    Returns:
        The model, on the CPU and in evaluation mode.

    Raises:
        InputError: If the file is missing, corrupt or from a newer release, or needs an unknown plugin.
    """
    file = find_model_file(path)
    try:
        return _restore_model(file).eval()
    except ValidationError as error:
        cause = describe_validation_error(error)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = str(error).strip()
    raise InputError(
        f"model file is truncated, corrupt or incompatible ({cause[:200]})",
        "Check that the first argument is the model. If the file is truncated, copy it again. "
        "If a plugin has changed since the model was saved, restore the plugin.",
        file,
    )


def _restore_model(file: Path) -> Model:
    header, tensors = read_model_file(file)
    space = parse_space(header.architecture, file)
    check_modules(space)
    recipe = Node.wrap(header.recipe, str(file)).validate(Recipe)
    signature = Signature.from_record(header.signature, file)
    with torch.random.fork_rng(devices=[]):  # initialisation must not advance the caller's generator
        model = Model(resolve_architecture(space), recipe, signature)
    digests = frozenset(tensors.pop(TRAINED_ON_KEY).tolist())
    profile = None if header.activity is None else header.activity.to_profile()
    model.provenance = Provenance(header.data, digests, profile)
    model.network.load_state_dict(tensors)
    return model
