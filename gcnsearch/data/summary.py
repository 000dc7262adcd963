"""The schemas of the `--json` objects that describe a dataset."""

from pydantic import Field

from gcnsearch.data.clip import Channels, Coordinates, Split
from gcnsearch.utils.schema import StoredModel


class FrameCounts(StoredModel):
    """The distribution of clip lengths, in frames."""

    min: int
    median: int
    max: int


class SkippedEntry(StoredModel):
    """A file or clip that was not imported, and the reason."""

    file: str
    reason: str


class DatasetSummary(StoredModel):
    """The result of `Dataset.summary`, which `gcnsearch import --json` prints."""

    name: str
    is_synthetic: bool = Field(alias="synthetic")
    clip_count: int = Field(alias="clips")
    class_count: int = Field(alias="classes")
    subject_count: int = Field(alias="subjects")
    layout_name: str = Field(alias="layout")
    joint_count: int = Field(alias="joints")
    channels: Channels
    coordinates: Coordinates | None
    max_person_count: int = Field(alias="people")
    frame_counts: FrameCounts = Field(alias="frames")
    unlabelled_clip_count: int = Field(alias="unlabelled_clips")
    training_clip_count: int = Field(alias="training_clips")  # includes the validation clips
    test_clip_count: int = Field(alias="test_clips")
    leaked_test_clip_count: int = Field(alias="leaked_test_clips")
    test_subjects_in_training: list[str]
    skipped: list[SkippedEntry]
    notes: list[str]
    fingerprint: str


class DatasetStatistics(DatasetSummary):
    """The result of `compute_statistics`, which `gcnsearch inspect --json` prints."""

    clips_by_class: dict[str, dict[Split, int]]
    clips_by_subject: dict[str, int]
    duplicates: list[list[str]]  # sets of names of clips with identical keypoints
    conflicting_duplicate_count: int = Field(alias="duplicates_with_other_labels")
    leaked_clip_names: list[str] = Field(alias="leaks")
    missing_pose_fraction: float = Field(alias="missing_poses")
    missing_joint_fractions: dict[str, float] = Field(alias="missing_joints")  # only nonzero fractions
