"""Classifying the clips of recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gcnsearch.data.clip import Clip, Skipped
from gcnsearch.data.dataset import pad_clips
from gcnsearch.data.people import omits_prominent_person, select_people
from gcnsearch.data.reading.pipeline import read_source
from gcnsearch.data.reading.reader import ReadOptions
from gcnsearch.models.predictor import Predictor, load_predictor
from gcnsearch.utils.errors import InputError
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.option_names import format_option

_MAX_FRAMES_PER_BATCH = 16_384  # including padding
_MAX_CLIPS_PER_BATCH = 64


@dataclass(frozen=True)
class Prediction:
    """The predicted class of one clip.

    Attributes:
        file: The file that contains the clip.
        clip: The name of the clip.
        label: The most probable class, or None if the clip is unreadable or contains no person.
        probability: The probability of `label`.
        reliable: Whether the clip resembles the training clips in length, movement and person count.
        note: Why the clip has no label or is not reliable.
        probabilities: The softmax probability of each class, by name.
    """

    file: str
    clip: str
    label: str | None = None
    probability: float | None = None
    reliable: bool = False
    note: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)


class InputClip(NamedTuple):
    """A clip, or the reason why it was skipped, with its source file."""

    file: str
    clip: Clip | Skipped


def predict(
    model: Predictor | StrPath, *files: StrPath, device: str | None = None, **options: Any
) -> list[Prediction]:
    """Classify each clip of the given files or directories. Any labels in them are ignored.

    Args:
        model: A model file, a training directory, or a loaded model or other `Predictor`.
        *files: Files or directories in any format that `import_dataset` reads.
        device: The device onto which a path is loaded. By default CUDA if it is available.
        **options: Reading options of `import_dataset`, such as `layout` or `axes`.

    Returns:
        One prediction for each clip, in order. An unreadable file gets one without a label.

    Raises:
        InputError: If the model cannot be loaded, a path does not exist, or no file can be read.
    """
    predictor = load_predictor(model, device)
    predictions = []
    for batch in _group_into_batches(read_input_clips(predictor, files, options)):
        keypoints = [clip.keypoints for _, clip in batch if isinstance(clip, Clip)]
        probability_rows = iter(compute_probabilities(predictor, keypoints) if keypoints else ())
        for file, clip in batch:
            if isinstance(clip, Clip):
                predictions.append(_create_prediction(predictor, file, clip, next(probability_rows)))
            else:
                predictions.append(Prediction(file, clip.file, note=clip.reason))
    return predictions


def read_input_clips(
    predictor: Predictor, sources: Sequence[StrPath], options: dict[str, Any]
) -> Iterator[InputClip]:
    """Yield the clips of `sources` in the predictor's layout. Unreadable files are skipped, unless all are."""
    read_options = ReadOptions(
        expected=predictor.signature.skeleton,
        training_settings=predictor.read_settings,
        predicting=True,
        **options,
    )
    failure_count = 0
    for source in sources:
        try:
            clips = read_source(source, read_options).clips
        except InputError as error:
            failure_count += 1
            if failure_count == len(sources) or not Path(source).is_file():
                raise
            clips = [Skipped(str(source), error.problem)]
        for clip in clips:
            yield InputClip(_get_source_file(clip, source), clip)


def _get_source_file(clip: Clip | Skipped, source: StrPath) -> str:
    """Return the clip's file if `source` is a directory and that file is known, or else `source`."""
    if not clip.file or not Path(source).is_dir():
        return str(source)
    # `Skipped.file` may be the name of a clip rather than a path.
    if isinstance(clip, Skipped) and Path(source) not in Path(clip.file).parents:
        return str(source)
    return str(clip.file)


def compute_probabilities(predictor: Predictor, clips: Sequence[NDArray[np.floating]]) -> NDArray[np.float32]:
    """Return softmax probabilities (len(clips), classes) for clips of shape (T, M, V, C)."""
    keypoints, lengths = (torch.from_numpy(array).to(predictor.device) for array in pad_clips(clips))
    return predictor.compute_logits(keypoints, lengths).float().softmax(1).cpu().numpy()


def _group_into_batches(input_clips: Iterator[InputClip]) -> Iterator[list[InputClip]]:
    """Yield consecutive batches. A very long clip gets a small one, so that few clips are padded to it."""
    batch: list[InputClip] = []
    max_frame_count = 0
    for entry in input_clips:
        frame_count = len(entry.clip.keypoints) if isinstance(entry.clip, Clip) else 0
        max_frame_count = max(max_frame_count, frame_count)
        padded_frame_count = max_frame_count * (len(batch) + 1)
        if batch and (len(batch) == _MAX_CLIPS_PER_BATCH or padded_frame_count > _MAX_FRAMES_PER_BATCH):
            yield batch
            batch = []
            max_frame_count = frame_count
        batch.append(entry)
    yield batch


def _create_prediction(
    predictor: Predictor, file: str, clip: Clip, probabilities: NDArray[np.float32]
) -> Prediction:
    note = _find_reliability_problem(predictor, clip)
    return Prediction(
        file=file,
        clip=clip.name,
        label=predictor.classes[probabilities.argmax()],
        probability=float(probabilities.max()),
        reliable=note is None,
        note=note,
        probabilities=dict(zip(predictor.classes, probabilities.tolist(), strict=True)),
    )


def _find_reliability_problem(predictor: Predictor, clip: Clip) -> str | None:
    """Return how `clip` differs from the training clips, or None if its prediction is reliable."""
    signature = predictor.signature
    all_coordinates = clip.keypoints[..., : signature.skeleton.dimensions]
    person_indices = select_people(all_coordinates, signature.people)
    profile = predictor.provenance.activity_profile
    if profile is not None:
        coordinates = all_coordinates[:, person_indices]
        frame_count = int(np.isfinite(coordinates).any((1, 2, 3)).sum())
        training_range = f"the training clips' {profile.short_clip_frames} to {profile.long_clip_frames}"
        if frame_count < profile.short_clip_frames / 2:
            return f"{frame_count} frames, far fewer than {training_range}"
        if frame_count > 3 * profile.long_clip_frames:
            return (
                f"{frame_count} frames, far more than {training_range}: "
                "try --segments (`find_segments` in Python)"
            )
        if profile.is_idle(coordinates, signature.layout):
            return "nobody moves as much as in the training clips"
    if omits_prominent_person(all_coordinates, person_indices):
        return (
            f"the model takes {len(person_indices)} of the clip's people, but another is as prominent: "
            f"try {format_option('each_person', True)}"
        )
    return None
