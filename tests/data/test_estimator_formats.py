import numpy as np
import pytest

from gcnsearch import InputError, open_dataset

from data import formats
from data.factories import (
    assert_clips_equal,
    create_body_poses,
    create_pose_rows,
    read_clips,
    read_single_clip,
    write_csv,
    write_file,
)


def create_scene(joint_count, channel_count=3):
    """Return poses (14, 2, V, C) of two people, the larger first, with no detection in frame 5."""
    poses = np.stack(
        [
            create_body_poses(14, joint_count, channel_count) * 0.6,
            create_body_poses(14, joint_count, channel_count, seed=1, x_offset=2) * 0.3,
        ],
        1,
    )
    poses[5] = np.nan
    return poses


def alternate_person_order(poses):
    """Reverse the people in every other frame, since estimators list them in any order."""
    return np.stack([people[:: (-1) ** frame] for frame, people in enumerate(poses)])


def write_yolo_frame_files(poses):
    for frame, people in enumerate(poses):
        file = write_file(f"yolo/walk_{frame}.json", formats.format_yolo_detections(people))
    return file.parent


def write_coco_annotations(poses):
    results = formats.format_coco_results(poses, "{}")
    images = [{"id": 100 - frame, "file_name": f"walk/frame{frame}.png"} for frame in range(len(poses))]
    annotations = [result | {"image_id": 100 - int(result["image_id"])} for result in results]
    return write_file("a.json", {"images": images, "annotations": annotations})


def write_yolo_table(poses):
    header = ["image_name", *(f"kp{joint}_{axis}" for joint in range(17) for axis in ("x", "y", "conf"))]
    rows = [
        [f"walk_{frame}.jpg", *map(str, pose.ravel())]
        for frame, people in enumerate(poses)
        for pose in formats.select_detected(people)
    ]
    return write_csv("a.csv", [header, *rows])


WRITERS = {
    "OpenPose body-25": ("body-25", "xys", lambda poses: formats.write_openpose("o/walk", poses)),
    "OpenPose 18": ("openpose-18", "xys", lambda poses: formats.write_openpose("o/walk", poses)),
    "Kinetics": ("openpose-18", "xys", lambda poses: formats.write_kinetics("a.json", poses)),
    "YOLO text": ("coco-17", "xys", lambda poses: formats.write_yolo_text("y/walk", poses)),
    "YOLO text without scores": ("coco-17", "xy", lambda poses: formats.write_yolo_text("y/walk", poses)),
    "YOLO JSON": ("coco-17", "xys", lambda poses: formats.write_yolo_json("a.json", poses)),
    "YOLO JSON for each frame": ("coco-17", "xys", write_yolo_frame_files),
    "YOLO table": ("coco-17", "xys", write_yolo_table),
    "AlphaPose": (
        "halpe-26",
        "xys",
        lambda poses: write_file("a.json", formats.format_coco_results(poses)[::-1]),
    ),
    "COCO annotations": ("coco-17", "xys", write_coco_annotations),
    "MediaPipe pose": ("mediapipe-33", "xyzs", lambda poses: formats.write_mediapipe("a.json", poses)),
    "MediaPipe hands": ("hand-21", "xyz", lambda poses: formats.write_mediapipe("a.json", poses)),
}


@pytest.mark.slow
@pytest.mark.parametrize(("layout", "channels", "writer"), WRITERS.values(), ids=WRITERS)
def test_estimator_format_is_detected_and_people_are_tracked(layout, channels, writer):
    poses = create_scene(int(layout.rpartition("-")[2]), len(channels))
    dataset = open_dataset(writer(alternate_person_order(poses)))
    assert (len(dataset), dataset.layout.name, dataset.channels) == (1, layout, channels)
    assert_clips_equal(dataset.keypoints(0), poses)


def test_openpose_class_directories_give_labels_and_truncated_frame_is_skipped():
    poses = create_scene(25)
    for number, stem in enumerate(["kick/take1/video", "kick/take2/video", "run/take1/video"]):
        formats.write_openpose(f"data/{stem}", poses + number)
    write_file("data/run/take1/video_000000000003_keypoints.json", '{"version": 1.3, "peo')
    dataset = open_dataset("data")
    assert [record.label for record in dataset.records] == ["kick", "kick", "run"]
    assert [file for file, _ in dataset.skipped] == ["data/run/take1/video_000000000003_keypoints.json"]
    poses[3] = np.nan
    assert_clips_equal(dataset.keypoints(2), poses + 2)


def test_openpose_hands_are_read_only_if_layout_includes_them():
    pose = create_body_poses(1, 67)[0]
    parts = {"pose": pose[:25], "hand_left": pose[25:46], "hand_right": pose[46:]}
    person = {f"{part}_keypoints_2d": values.ravel().tolist() for part, values in parts.items()}
    write_file("o/a_0_keypoints.json", {"people": [person]})
    assert_clips_equal(read_single_clip("o").keypoints[0, 0], pose[:25])
    write_file("o/layout.yaml", {"joints": [f"j{n}" for n in range(67)], "edges": [[0, 1]]})
    assert_clips_equal(read_single_clip("o").keypoints[0, 0], pose)


@pytest.mark.parametrize(
    "get_trailing_values",
    [lambda person: [0.9], lambda person: [person + 1], lambda person: [0.9, person + 1]],
)
def test_yolo_text_accepts_trailing_values_and_duplicate_lines(get_trailing_values):
    poses = create_scene(17)[:5]
    for frame, people in enumerate(poses):
        lines = [
            formats.format_yolo_line(pose, *get_trailing_values(person)) for person, pose in enumerate(people)
        ]
        write_file(f"y/v_{frame}.txt", 2 * "".join(lines))
    assert_clips_equal(read_single_clip("y").keypoints, poses)


def test_coco_track_ids_override_position_matching():
    poses = create_scene(17)[:4]
    poses[2:, :, :, 0] = poses[2:, ::-1, :, 0].copy()
    results = [result | {"idx": index % 2} for index, result in enumerate(formats.format_coco_results(poses))]
    assert_clips_equal(read_single_clip(write_file("a.json", results)).keypoints, poses)


@pytest.mark.parametrize("frame_count", [8, 4, 1])
def test_yolo_text_with_one_line_per_frame_gives_one_clip_per_file(frame_count):
    recordings = [create_body_poses(8, 17, seed=1) / 2, create_body_poses(frame_count, 17, seed=2) / 2]
    for number, poses in enumerate(recordings, 1):
        write_file(f"y/walk/take_{number}.txt", "".join(map(formats.format_yolo_line, poses)))
    clips = read_clips("y")
    assert [clip.name for clip in clips] == ["walk/take_1", "walk/take_2"]
    for clip, poses in zip(clips, recordings, strict=True):
        assert_clips_equal(clip.keypoints[:, 0], poses)


def test_yolo_text_files_remain_frames_if_one_has_duplicate_lines():
    poses = create_body_poses(12, 17) / 2
    for frame, pose in enumerate(poses):
        write_file(f"y/v_{frame}.txt", formats.format_yolo_line(pose) * (5 if frame == 3 else 1))
    assert_clips_equal(read_single_clip("y").keypoints[:, 0], poses)


def test_coco_results_are_grouped_into_videos_by_image_name():
    poses = create_scene(17)
    results = formats.format_coco_results(poses, "b/{}.jpg")
    results += formats.format_coco_results(poses[:3], "a_frame{:03}.png")
    clips = read_clips(write_file("r.json", results))
    assert [(clip.name, len(clip.keypoints)) for clip in clips] == [("a", 3), ("b", 14)]


HAND = create_body_poses(3, 21)
HAND_JOINT_NAMES = ["WRIST", "THUMB_CMC", "THUMB_MCP", "THUMB_IP", "THUMB_TIP"] + [
    f"{finger}_{joint}"
    for finger in ("INDEX_FINGER", "MIDDLE_FINGER", "RING_FINGER", "PINKY")
    for joint in ("MCP", "PIP", "DIP", "TIP")
]
MEDIAPIPE_FORMATTERS = {
    "bare lists": lambda points: points,
    "protobuf": lambda points: {"multiHandLandmarks": [{"landmark": points}]},
    "numbered from 1": lambda points: {
        "keypoints": [point | {"id": number} for number, point in enumerate(points, 1)][::-1]
    },
    "named": lambda points: {"landmarks": dict(sorted(zip(HAND_JOINT_NAMES, points, strict=True)))},
    "handed": lambda points: {"hands": [{"handedness": "Left", "landmarks": points}]},
    "zero visibility": lambda points: {"hand_landmarks": [[point | {"visibility": 0.0} for point in points]]},
    "one hand absent": lambda points: {"left_hand_landmarks": None, "right_hand_landmarks": points},
}


@pytest.mark.parametrize("format_frame", MEDIAPIPE_FORMATTERS.values(), ids=MEDIAPIPE_FORMATTERS)
def test_mediapipe_reads_common_json_structures(format_frame):
    file = write_file(
        "a.json", {"fps": 30, "frames": [format_frame(formats.format_landmarks(pose)) for pose in HAND]}
    )
    assert_clips_equal(read_single_clip(file).keypoints[:, 0], HAND)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"settings": {"fps": 30}}, "no keypoints in a JSON format that any reader recognises"),
        ('[{"image_id": 1, "keypoints": [1, 2', "not valid JSON.*truncated"),
        ([{"image_id": 1, "keypoints": [1, "two", 3]}], r"\[0\].keypoints\[1\]: it should be a valid number"),
        ([{"image_id": "cat.jpg", "keypoints": [1, 2, 3]}], "'cat.jpg' has no number"),
        ([{"image_id": 1, "keypoints": [1] * 52}], "a pose has 52 values, expected 3 per joint"),
        ([{"image_id": 1, "keypoints": [1] * 75}], "layout='ntu-25' or layout='body-25'"),
        ([{"landmarks": [{"x": 1}]}], r"frame 0\[0\].y: it is missing"),
    ],
)
def test_invalid_json_error_names_file_and_cause(content, message):
    with pytest.raises(InputError, match=f"(?s)^a.json: .*{message}"):
        read_clips(write_file("a.json", content))


def test_mixed_format_directory_requires_reader_option():
    formats.write_yolo_text("data/walk", create_scene(17))
    write_csv("data/run.csv", create_pose_rows(create_body_poses(3, 17, 2)))
    with pytest.raises(InputError, match="reader='table' or reader='yolo-text'"):
        read_clips("data")
    assert read_single_clip("data", reader="table").name == "run"
