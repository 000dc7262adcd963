"""Measure segment F1 on five-minute recordings of two people, built from the test clips of DATA and idle periods.

python benchmarks/segments.py MODEL DATA
"""

import sys

import numpy as np

import gcnsearch

FRAME_COUNT = 5 * 60 * 30
JITTER = 0.003  # in metres: about the noise of a Kinect on a motionless person
MIN_IOU = 0.5
RECORDING_COUNT = 5


def generate_track(dataset, rng, position):
    """Return one person's poses (T, V, C), and the true segments as (start, end, label).

    The person starts at `position`. Between clips, they move linearly to the next clip's first pose.
    """
    poses = []
    true_segments = []
    for index in rng.permutation(dataset.get_indices("test")):
        clip = dataset.keypoints(index)[:, 0]
        clip = clip - clip[0].mean(0)
        last_pose = poses[-1] if poses else clip[0] + position
        clip = clip + last_pose.mean(0)
        idle_frame_count = rng.integers(30, 150)
        if len(poses) + idle_frame_count + len(clip) > FRAME_COUNT:
            break
        transition = np.linspace(last_pose, clip[0], idle_frame_count)
        poses.extend(transition + rng.normal(0, JITTER, transition.shape))
        true_segments.append((len(poses), len(poses) + len(clip), dataset.records[index].label))
        poses.extend(clip)
    padding = poses[-1] + rng.normal(0, JITTER, (FRAME_COUNT - len(poses), *poses[-1].shape))
    return np.concatenate([poses, padding]), true_segments


def matches_segment(segment, person, start, end, label):
    """Return whether a predicted `segment` has the true person and label, and an IoU of at least `MIN_IOU`."""
    intersection = min(segment.end, end) - max(segment.start, start)
    union = max(segment.end, end) - min(segment.start, start)
    return segment.person == person and segment.label == label and intersection >= MIN_IOU * union


def compute_f1(model, dataset, seed):
    rng = np.random.default_rng(seed)
    tracks = []
    true_segments = []
    for person_index, x_offset in enumerate((-1, 1)):
        poses, segments = generate_track(dataset, rng, np.array([x_offset, 0, 3]))
        tracks.append(poses)
        true_segments += [(str(person_index), *segment) for segment in segments]

    labeller = gcnsearch.LiveLabeller(model)
    predicted_segments = []
    for frame in np.stack(tracks, 1):
        predicted_segments += labeller.push(frame)
    predicted_segments += labeller.finish()

    match_count = sum(
        any(matches_segment(segment, *true_segment) for segment in predicted_segments)
        for true_segment in true_segments
    )
    return 2 * match_count / (len(predicted_segments) + len(true_segments))


def main(model_path, data_path):
    model = gcnsearch.load_model(model_path)
    dataset = gcnsearch.open_dataset(data_path)
    scores = [compute_f1(model, dataset, seed) for seed in range(RECORDING_COUNT)]
    print(f"F1 at IoU {MIN_IOU}, {RECORDING_COUNT} recordings: {np.mean(scores):.3f}", np.round(scores, 3))


if __name__ == "__main__":
    main(*sys.argv[1:])
