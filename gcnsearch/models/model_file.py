"""The model file format: safetensors with a JSON header in its metadata. A file contains no code."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import Field
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from gcnsearch.data.activity import ActivityProfile
from gcnsearch.data.clip import Channels
from gcnsearch.storage.records import DataRecord
from gcnsearch.utils.errors import check_version
from gcnsearch.utils.files import atomic_write
from gcnsearch.utils.schema import StoredModel

FORMAT_VERSION = 1
_HEADER_KEY = "gcnsearch"


class SignatureRecord(StoredModel):
    """The stored form of a `Signature`."""

    layout: dict[str, Any]  # the content of a layout file
    channels: Channels
    person_count: int = Field(alias="people")
    classes: tuple[str, ...]
    origin_joint: int | None = Field(default=None, alias="origin")


class ActivityRecord(StoredModel):
    """The stored form of an `ActivityProfile`, which documents the fields."""

    short_clip_frames: int = Field(alias="short")
    median_clip_frames: int = Field(alias="usual")
    long_clip_frames: int = Field(alias="long")
    idle_threshold: float = Field(default=0.0, alias="idle")
    leading_idle_frames: int = Field(default=0, alias="lead")
    trailing_idle_frames: int = Field(default=0, alias="tail")

    @classmethod
    def from_profile(cls, profile: ActivityProfile) -> Self:
        return cls(
            short_clip_frames=profile.short_clip_frames,
            median_clip_frames=profile.median_clip_frames,
            long_clip_frames=profile.long_clip_frames,
            idle_threshold=profile.idle_threshold,
            leading_idle_frames=profile.leading_idle_frames,
            trailing_idle_frames=profile.trailing_idle_frames,
        )

    def to_profile(self) -> ActivityProfile:
        return ActivityProfile(
            short_clip_frames=self.short_clip_frames,
            median_clip_frames=self.median_clip_frames,
            long_clip_frames=self.long_clip_frames,
            idle_threshold=self.idle_threshold,
            leading_idle_frames=self.leading_idle_frames,
            trailing_idle_frames=self.trailing_idle_frames,
        )


class ModelHeader(StoredModel):
    """Everything in a model file except its tensors."""

    version: int
    architecture: dict[str, Any]  # the content of an architecture file, which has its own version
    recipe: dict[str, Any]  # the fields of a `Recipe`
    signature: SignatureRecord
    data: DataRecord | None  # None for a converted model
    activity: ActivityRecord | None = Field(alias="pace")  # None for a converted model


def write_model_file(path: Path, header: ModelHeader, tensors: dict[str, Tensor]) -> None:
    """Write `header` and the contiguous `tensors` to `path` atomically."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, {_HEADER_KEY: json.dumps(header.to_json_data())}))


def read_model_file(path: Path) -> tuple[ModelHeader, dict[str, Tensor]]:
    """Return the header and the tensors of the model file at `path`."""
    with safe_open(path, "pt") as file:
        header_data = json.loads(file.metadata()[_HEADER_KEY])
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    # The version is checked first, because a newer header may not match the schema.
    check_version(header_data["version"], FORMAT_VERSION, path)
    return ModelHeader.model_validate(header_data), tensors
