"""Detecting classes that are mirror images of each other, which mirror augmentation would merge."""

import logging

import torch
from torch import Tensor

from gcnsearch.data.splits import TrainingClips
from gcnsearch.evaluation.scoring import iterate_batches, sample_clips
from gcnsearch.models.model import Signature
from gcnsearch.space.preprocessing import PreprocessingConfig
from gcnsearch.space.settings import Recipe
from gcnsearch.utils.option_names import format_override

log = logging.getLogger(__name__)

_MEAN_CLIPS_PER_CLASS = 64
_MAX_DISTANCE_RATIO = 0.65  # of a mirrored class pair; see `_compute_distance_ratios`


def find_mirrored_class_pair(clips: TrainingClips) -> tuple[str, str] | None:
    """Return two classes whose mean clips are much closer after one is mirrored, or None."""
    preprocessor = Signature.from_clips(clips).create_preprocessor(PreprocessingConfig())
    sample = sample_clips(clips, _MEAN_CLIPS_PER_CLASS * len(clips.classes))
    inputs = torch.cat([preprocessor(*batch) for batch in iterate_batches(sample)])
    labels = sorted(set(sample.labels.tolist()))
    class_means = torch.stack([inputs[sample.labels == label].mean(0) for label in labels])
    # An off-centre camera makes every pose asymmetric, so clips are also compared without their mean pose.
    movements = class_means - class_means.mean(2, keepdim=True)
    ratios = torch.minimum(
        _compute_distance_ratios(class_means, preprocessor.opposite),
        _compute_distance_ratios(movements, preprocessor.opposite),
    )
    if ratios.min() < _MAX_DISTANCE_RATIO:
        first, second = sorted(divmod(int(ratios.argmin()), len(labels)))
        return clips.classes[labels[first]], clips.classes[labels[second]]
    return None


def warn_about_mirrored_classes(recipe: Recipe, clips: TrainingClips) -> None:
    """Log a warning if `recipe`, which may come from a search on other data, would merge two classes."""
    if recipe.mirror and (class_pair := find_mirrored_class_pair(clips)):
        log.warning(
            "'%s' and '%s' look like mirror images, which this recipe's augmentation merges. Use %s.",
            *class_pair,
            format_override("mirror", False),
        )


def _compute_distance_ratios(clips: Tensor, opposite_joints: Tensor) -> Tensor:
    """Return (N, N) for `clips` (N, C, T, V, M): distance(mirrored i, j) / distance(i, j), or 1 if i == j."""
    mirrored = clips.index_select(3, opposite_joints)
    mirrored[:, 0] *= -1
    vectors = clips.flatten(1)
    ratios = torch.cdist(mirrored.flatten(1), vectors) / torch.cdist(vectors, vectors)
    return ratios.nan_to_num(1).fill_diagonal_(1)
