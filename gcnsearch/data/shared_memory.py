"""Passing clips to other processes, so that all workers on a machine memory-map one copy of the keypoints."""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from gcnsearch.data import store
from gcnsearch.data.dataset import Dataset
from gcnsearch.data.splits import Clips

ClipsT = TypeVar("ClipsT", bound=Clips)


@dataclass(frozen=True, eq=False)
class _FileBackedDataset(Dataset):
    """A dataset that pickles the path of its keypoints file instead of `poses`."""

    keypoints_file: Path = Path()

    def __reduce__(self) -> tuple[Any, ...]:
        field_values = _get_field_values(self)
        del field_values["poses"]
        return _restore_dataset, (field_values, self.keypoints_file, self.poses.shape)


def share_clips(clips: ClipsT, scratch_directory: Path) -> ClipsT:
    """Return equivalent clips that are pickled without their keypoints.

    Keypoints that are not already in a stored dataset are written to a file in `scratch_directory`.
    """
    return clips.map_dataset(partial(_create_file_backed_dataset, scratch_directory=scratch_directory))


def _create_file_backed_dataset(dataset: Dataset, scratch_directory: Path) -> Dataset:
    if dataset.source and store.is_stored_dataset(dataset.source):
        path = dataset.source / store.KEYPOINTS_FILE
    else:
        path = scratch_directory / f"{dataset.identity['order, subjects or splits'][:16]}.f32"
        if not path.exists() or path.stat().st_size != dataset.poses.nbytes:
            with path.open("wb") as file:
                file.write(dataset.poses.data)
    return _FileBackedDataset(**_get_field_values(dataset), keypoints_file=path)


def _get_field_values(dataset: Dataset) -> dict[str, Any]:
    return {field.name: getattr(dataset, field.name) for field in fields(Dataset)}


def _restore_dataset(field_values: dict[str, Any], keypoints_file: Path, shape: tuple[int, ...]) -> Dataset:
    return Dataset(**field_values, poses=store.map_keypoints(keypoints_file, shape))
