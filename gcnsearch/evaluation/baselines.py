"""The nearest-neighbour baseline, which needs no training."""

import numpy as np
import torch
from numpy.typing import NDArray

from gcnsearch.data.splits import Clips, TrainingClips
from gcnsearch.evaluation.scoring import iterate_batches
from gcnsearch.models.model import Signature
from gcnsearch.space.preprocessing import PreprocessingConfig


def predict_nearest_labels(
    training_clips: TrainingClips, query_clips: Clips, preprocessing: PreprocessingConfig
) -> NDArray[np.int64]:
    """Return the label of each query's nearest training clip, by the distance between preprocessed joints."""
    preprocessor = Signature.from_clips(training_clips).create_preprocessor(preprocessing)
    queries = torch.cat([preprocessor(*batch).flatten(1) for batch in iterate_batches(query_clips)])
    min_distances = torch.full((len(query_clips),), torch.inf)
    nearest_indices = torch.zeros(len(query_clips), dtype=torch.long)
    offset = 0
    for keypoints, lengths in iterate_batches(training_clips):
        distances, indices = torch.cdist(queries, preprocessor(keypoints, lengths).flatten(1)).min(1)
        nearest_indices = torch.where(distances < min_distances, offset + indices, nearest_indices)
        min_distances = min_distances.minimum(distances)
        offset += len(keypoints)
    return training_clips.labels[nearest_indices.numpy()]
