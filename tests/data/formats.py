"""Writers for the supported formats, implemented from their specifications. Poses are (T, M, V, C)."""

import pickle

import numpy as np

from data.factories import format_csv_text, write_file


def select_detected(people):
    return [pose for pose in people if not np.isnan(pose).all()]


def format_ntu_text(frames):
    """Return a `.skeleton` file. Each of `frames` maps tracking ids to poses."""
    lines = [len(frames)]
    for bodies in frames:
        lines.append(len(bodies))
        for body_id, pose in bodies.items():
            lines += [f"{72057594037931100 + body_id} 0 1 1 1 1 0 0.02 -0.05 2", 25]
            lines += [" ".join(map(str, joint)) + " 277.4 191.8 1036.2 519.1 0 0 0 0 2" for joint in pose]
    return "".join(f"{line}\r\n" for line in lines)


def write_ntu(path, poses):
    return write_file(path, format_ntu_text([dict(enumerate(select_detected(people))) for people in poses]))


def write_kinetics(path, poses, label="dancing"):
    frames = [
        {
            "frame_index": index,
            "skeleton": [
                {"pose": pose[:, :2].ravel().tolist(), "score": pose[:, 2].tolist()}
                for pose in select_detected(people)
            ],
        }
        for index, people in enumerate(poses, 1)
    ]
    return write_file(path, {"data": frames[::-1], "label": label, "label_index": 3})


def write_openpose(stem, poses):
    for frame, people in enumerate(poses):
        detections = [
            {"person_id": [-1], "pose_keypoints_2d": pose.ravel().tolist()}
            for pose in select_detected(people)
        ]
        file = write_file(f"{stem}_{frame:012}_keypoints.json", {"version": 1.3, "people": detections})
    return file.parent


def format_yolo_line(pose, *trailing_values):
    return " ".join(map(str, [0, 0.5, 0.5, 0.2, 0.6, *pose.ravel(), *trailing_values])) + "\n"


def write_yolo_text(stem, poses):
    for frame, people in enumerate(poses, 1):
        if select_detected(people):
            file = write_file(f"{stem}_{frame}.txt", "".join(map(format_yolo_line, select_detected(people))))
    return file.parent


def format_yolo_detections(people):
    return [
        {
            "name": "person",
            "box": {"x1": 0},
            "keypoints": dict(zip(["x", "y", "visible"], pose.T.tolist(), strict=True)),
        }
        for pose in select_detected(people)
    ]


def write_yolo_json(path, poses):
    return write_file(path, [format_yolo_detections(people) for people in poses])


def format_coco_results(poses, image="{}.jpg"):
    return [
        {"image_id": image.format(frame), "keypoints": pose.ravel().tolist(), "score": 2.5, "idx": [0.0]}
        for frame, people in enumerate(poses)
        for pose in select_detected(people)
    ]


def format_landmarks(pose):
    return [dict(zip(["x", "y", "z", "visibility"], joint, strict=False)) for joint in pose.tolist()]


def write_mediapipe(path, poses):
    frames = [[format_landmarks(pose) for pose in select_detected(people)] for people in poses]
    return write_file(path, [{"frame": index, "landmarks": people} for index, people in enumerate(frames)])


def create_pyskl_annotation(name, poses, label=0, scored=True):
    values = np.nan_to_num(poses).swapaxes(0, 1)
    keypoints = (
        {"keypoint": values[..., :2], "keypoint_score": values[..., 2]} if scored else {"keypoint": values}
    )
    return {"frame_dir": name, "label": label, "total_frames": len(poses), **keypoints}


def write_pickle(path, content, protocol=4):
    return write_file(path, pickle.dumps(content, protocol))


def pad_clips(clips, frame_count=40, loop=False):
    """Return (N, T, 2, V, C), with each clip pad_clips by zeros or, with `loop`, by repeating it."""
    array = np.zeros((len(clips), frame_count, 2, *clips[0].shape[2:]), np.float32)
    for row, clip in zip(array, clips, strict=True):
        clip = clip[np.arange(frame_count) % len(clip)] if loop else clip
        row[: len(clip), : clip.shape[1]] = np.nan_to_num(clip)
    return array


def write_agcn(directory, part, names, clips, labels, loop=True):
    file = write_pickle(f"{directory}/{part}_label.pkl", (names, labels), protocol=2)
    array = pad_clips(clips, loop=loop).transpose(0, 4, 1, 3, 2).copy()  # (N, C, T, V, M)
    np.save(file.with_name(f"{part}_data_joint.npy"), array)
    return file.parent


def create_ctrgcn_arrays(part, clips, labels):
    return {f"x_{part}": pad_clips(clips).reshape(len(clips), -1, 150), f"y_{part}": np.eye(60)[labels]}


def format_mmpose_instances(people, box=(1, 2, 3, 4), score=0.9):
    return [
        {
            "keypoints": pose[:, :-1].tolist(),
            "keypoint_scores": pose[:, -1].tolist(),
            "bbox": [box],
            "bbox_score": score,
        }
        for pose in people
    ]


def format_mmpose_frames(poses, first=0):
    return [
        {"frame_id": frame, "instances": format_mmpose_instances(people)}
        for frame, people in enumerate(poses, first)
    ]


def format_yolo_csv(people, has_index, frame=None):
    detections = format_yolo_detections(people)
    if frame is not None:
        detections = [detection | {"frame": frame} for detection in detections]
    if not detections:
        return '""\n' if has_index else "\n"
    rows = [["", *detections[0]]]
    rows += [[index, *detection.values()] for index, detection in enumerate(detections)]
    return format_csv_text(rows if has_index else [row[1:] for row in rows])
