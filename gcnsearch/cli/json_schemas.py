"""The schemas of the `--json` objects that commands assemble. The order of the fields is that of the keys.

Import this module inside a command, since importing pydantic would slow down `--help`.
"""

from pydantic import ConfigDict, Field

from gcnsearch.utils.schema import StoredModel


class PluginRow(StoredModel):
    group: str
    name: str
    origin: str
    kind: str | None
    summary: str | None
    problem: str | None


class PluginListOutput(StoredModel):
    plugins: list[PluginRow]


class CheckRow(StoredModel):
    model_config = ConfigDict(from_attributes=True)

    name: str
    problem: str | None
    hint: str | None = Field(alias="remedy")


class PluginCheckOutput(StoredModel):
    passed: bool
    checks: list[CheckRow]


class NewPluginOutput(StoredModel):
    directory: str = Field(alias="folder")


class ReportOutput(StoredModel):
    report: str


class ConvertOutput(StoredModel):
    model: str
    layout: str
    class_count: int = Field(alias="classes")


class ExportOutput(StoredModel):
    file: str
    input_shape: list[int | str] = Field(alias="input")  # a dynamic axis is given by its name
    dtype: str
    channels: str
    classes: list[str]
    largest_difference: float


class PredictionRow(StoredModel):
    model_config = ConfigDict(from_attributes=True)

    file: str
    clip: str
    label: str | None
    probability: float | None
    reliable: bool
    note: str | None
    probabilities: dict[str, float]


class SegmentRow(StoredModel):
    model_config = ConfigDict(from_attributes=True)

    person: str
    start: int
    end: int
    label: str
    probability: float
    file: str | None
    clip: str | None
    start_time: float | None
    end_time: float | None


class PredictOutput(StoredModel):
    predictions: list[PredictionRow] | list[SegmentRow]


class RetrainOutput(StoredModel):
    """These fields, followed by the keys of `TrainingResult.summary()`."""

    model_config = ConfigDict(extra="allow")

    model: str
    run: str
