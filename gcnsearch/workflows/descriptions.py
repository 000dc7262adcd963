"""The schemas of the objects that `inspect` returns, and prints with `--json`."""

from typing import Any, Literal

from pydantic import Field

from gcnsearch.storage.records import RunRecord
from gcnsearch.utils.schema import StoredModel


class Description(StoredModel):
    def to_json_data(self) -> dict[str, Any]:
        """Return every field, including the default `kind`, under its stored key."""
        return self.model_dump()


class DatasetDescription(Description):
    """The keys of `statistics` appear at the top level."""

    kind: Literal["dataset"] = "dataset"
    statistics: dict[str, Any]  # see `compute_statistics`
    picture: str | None

    def to_json_data(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.statistics, "picture": self.picture}


class ModelDescription(Description):
    kind: Literal["model"] = "model"
    data_name: str | None = Field(alias="data")  # None for a converted model
    layout_name: str = Field(alias="layout")
    channels: str
    coordinates: str | None
    person_count: int = Field(alias="people")
    classes: list[str]
    parameter_count: int = Field(alias="parameters")
    flop_count: int = Field(alias="flops")  # for one clip
    recipe: dict[str, Any]
    architecture: dict[str, Any]


class RunDescription(Description):
    """The keys of `model`, `run_record` and `run_result` appear at the top level, and later ones take priority.

    The large values `files`, `confusion` and `pose` are omitted, `data` is the dataset's name, and `finished`
    is added.
    """

    run_record: RunRecord
    run_result: dict[str, Any] | None  # the content of `result.json`; None for an unfinished run
    model: ModelDescription | None  # of a finished training
    best_architecture: dict[str, Any] | None  # of a search, under the key `architecture`

    def to_json_data(self) -> dict[str, Any]:
        data = {} if self.model is None else self.model.to_json_data()
        data |= _omit_keys(self.run_record.to_json_data(), "data", "files")
        data["data"] = self.run_record.data.name
        data["finished"] = self.run_result is not None
        data |= _omit_keys(self.run_result or {}, "confusion", "pose")
        if self.best_architecture is not None:
            data["architecture"] = self.best_architecture
        return data


class DecisionDescription(StoredModel):
    name: str
    kind: str
    values: list[str | int | float]  # the options, or the bounds of a range
    shared: bool  # whether one supernet can contain all the options


class SpaceDescription(Description):
    kind: Literal["space"] = "space"
    preset: str
    search: dict[str, Any]  # the fields of `SearchSettings`
    decisions: list[DecisionDescription]


class CostInputs(StoredModel):
    """The data shape for which an architecture's parameters and FLOPs were counted."""

    data_name: str = Field(alias="data")
    layout_name: str = Field(alias="layout")
    channels: str
    class_count: int = Field(alias="classes")
    person_count: int = Field(alias="people")
    frame_count: int = Field(alias="frames")


class ArchitectureDescription(Description):
    kind: Literal["architecture"] = "architecture"
    parameter_count: int = Field(alias="parameters")
    flop_count: int = Field(alias="flops")  # for one clip
    cost_inputs: CostInputs = Field(alias="counted_for")
    architecture: dict[str, Any]


def _omit_keys(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in keys}
