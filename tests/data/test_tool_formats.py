"""The output of MMPose, DeepLabCut, TRC writers and Ultralytics, and vendors' joint names."""

import numpy as np
import pytest

from gcnsearch import InputError, load_layout, open_dataset
from gcnsearch.utils.option_names import CLI_VARIABLE

from data import formats
from data.factories import (
    JOINTS,
    assert_clips_equal,
    create_body_poses,
    read_clips,
    read_single_clip,
    write_csv,
    write_file,
)

PAIR = np.stack([create_body_poses(14, 17) * 0.6, create_body_poses(14, 17, seed=1, x_offset=2) * 0.3], 1)


def format_demo(poses, names, links):
    metadata = {"dataset_name": "own", "keypoint_id2name": dict(enumerate(names)), "skeleton_links": links}
    return {
        "meta_info": metadata | {"sigmas": {"__ndarray__": [0.1]}},
        "instance_info": formats.format_mmpose_frames(poses, 1),
    }


def test_mmpose_reads_inferencer_demo_and_image_files():
    write_file("inferencer.json", formats.format_mmpose_frames(PAIR))
    write_file("demo.json", format_demo(PAIR, load_layout("coco-17").joints, [[0, 1]]))
    for frame, people in enumerate(PAIR):
        write_file(f"images/walk_{frame}.json", formats.format_mmpose_instances(people))
    for source in ("inferencer.json", "demo.json", "images"):
        dataset = open_dataset(source)
        assert (dataset.layout.name, dataset.channels) == ("coco-17", "xys")
        assert_clips_equal(dataset.keypoints(0), PAIR)


def test_mmpose_whole_body_selects_layout_joints(monkeypatch):
    monkeypatch.setenv(CLI_VARIABLE, "1")
    poses = create_body_poses(8, 133)[:, None]
    file = write_file("a.json", formats.format_mmpose_frames(poses))
    with pytest.raises(InputError, match="--layout coco-17 or --layout hands-42"):
        read_clips(file)
    assert_clips_equal(read_single_clip(file, layout="coco-17").keypoints, poses[:, :, :17])
    assert_clips_equal(read_single_clip(file, layout="hands-42").keypoints, poses[:, :, 91:])


def test_mmpose_3d_is_not_identified_as_coco():
    poses = create_body_poses(8, 17, 4)[:, None]
    with pytest.raises(InputError, match=r"Human3\.6M"):
        read_clips(write_file("a.json", formats.format_mmpose_frames(poses)))
    clip = read_single_clip(
        write_file("b.json", format_demo(poses, [f"j{index}" for index in range(17)], [[0, 4]]))
    )
    assert (clip.skeleton.layout.edges, clip.skeleton.channels) == (((0, 4),), "xyzs")


def test_mmpose_whole_image_box_is_missing_frame():
    frames = formats.format_mmpose_frames(PAIR[:, :1])
    frames[3]["instances"] = formats.format_mmpose_instances(PAIR[3, 1:], box=(0, 0, 640, 480), score=1.0)
    assert np.isnan(read_single_clip(write_file("a.json", frames)).keypoints[3]).all()


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("animals", [[None], ["big", "small"]])
def test_deeplabcut_reads_single_and_multi_animal_files(animals, separator, layout):
    poses = np.stack([create_body_poses(6, x_offset=2 * index) for index in range(len(animals))], 1)
    names = ["Right Hand", "hip", "neck", "left/hand"]
    columns = [
        (animal, name, axis) for animal in animals for name in names for axis in ("x", "y", "likelihood")
    ]
    values = poses[:, :, [3, 0, 1, 2]].reshape(6, -1).tolist()
    if len(animals) > 1:
        columns += [("single", "corner", axis) for axis in ("x", "y", "likelihood")]
        values = [[*row, 5, 5, 1] for row in values]
        values[2][12:24] = [-1] * 12
        poses[2, 1] = np.nan
    headers = [
        [title, *cells]
        for title, *cells in zip(["individuals", "bodyparts", "coords"], *columns, strict=True)
    ]
    rows = [
        ["scorer", *["DLC"] * len(columns)],
        *headers[len(animals) == 1 :],
        *([frame, *row] for frame, row in enumerate(values)),
    ]
    clip = read_single_clip(write_csv("a.csv", rows, separator), layout=layout)
    assert clip.skeleton.channels == "xys"
    assert_clips_equal(clip.keypoints, poses)


@pytest.mark.parametrize(("blank_line", "line_end", "missing"), [("\n", "\t\n", "nan"), ("", "\n", "")])
def test_trc_reads_markers_frames_and_times(blank_line, line_end, missing, layout):
    poses = create_body_poses(6, 5)
    poses[2, 3] = np.nan
    text = "PathFileType\t4\t(X/Y/Z)\ta.trc\nDataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\n60\t60\t6\t5\tm\n"
    text += "Frame#\tTime\t" + "\t\t\t".join([*JOINTS, "wand"]) + "\t\t\n"
    text += (
        "\t\t" + "".join(f"{axis}{index}\t" for index in range(1, 6) for axis in "XYZ") + "\n" + blank_line
    )
    for frame, pose in enumerate(poses):
        text += "\t".join(map(str, [frame + 1, frame / 60, *pose.ravel()])).replace("nan", missing) + line_end
    clip = read_single_clip(write_file("a.trc", text), layout=layout)
    assert_clips_equal(clip.keypoints[:, 0], poses[:, :4])
    assert (clip.frame_numbers[0], clip.times[3]) == (1, 0.05)


@pytest.mark.parametrize("has_index", [True, False])
def test_ultralytics_csv_reads_per_frame_and_concatenated_files(has_index):
    poses = PAIR.copy()
    poses[5] = np.nan
    tables = [formats.format_yolo_csv(people, has_index) for people in poses]
    for frame, table in enumerate(tables):
        write_file(f"frames/walk_{frame}.csv", table)
    write_file("joined.csv", "".join(tables))
    numbered = [formats.format_yolo_csv(people, has_index, frame) for frame, people in enumerate(poses)]
    write_file("numbered.csv", numbered[0] + "".join(table.partition("\n")[2] for table in numbered[1:]))
    for source in ("frames", "joined.csv", "numbered.csv"):
        assert_clips_equal(read_single_clip(source).keypoints, poses)


OPENPOSE_JOINTS = (
    "Nose Neck RShoulder RElbow RWrist LShoulder LElbow LWrist MidHip RHip RKnee RAnkle LHip LKnee LAnkle "
    "REye LEye REar LEar LBigToe LSmallToe LHeel RBigToe RSmallToe RHeel"
)
KINECT_LIMBS = (
    "ShoulderLeft ElbowLeft WristLeft HandLeft ShoulderRight ElbowRight WristRight HandRight "
    "HipLeft KneeLeft AnkleLeft FootLeft HipRight KneeRight AnkleRight FootRight"
)


@pytest.mark.parametrize(
    ("layout_name", "names"),
    [
        ("body-25", OPENPOSE_JOINTS),
        ("openpose-18", OPENPOSE_JOINTS.replace("MidHip ", "").partition(" LBigToe")[0]),
        (
            "ntu-25",
            f"SpineBase SpineMid Neck Head {KINECT_LIMBS} SpineShoulder HandTipLeft ThumbLeft HandTipRight ThumbRight",
        ),
        ("ucla-20", f"HipCenter Spine ShoulderCenter Head {KINECT_LIMBS}"),
    ],
)
def test_vendor_joint_names_identify_layout(layout_name, names):
    poses = create_body_poses(3, len(names.split()))
    columns = {
        f"{name}_{axis}": poses[:, joint, index]
        for joint, name in enumerate(names.split())
        for index, axis in enumerate("XYZ")
    }
    clip = read_single_clip(
        write_csv("a.csv", zip(*([name, *values] for name, values in sorted(columns.items())), strict=True))
    )
    assert clip.skeleton.layout.name == layout_name
    assert_clips_equal(clip.keypoints[:, 0], poses)


def test_abbreviated_side_names_form_mirror_pairs():
    layout = load_layout(
        write_file("a.yaml", {"joints": ["RHip", "LHip", "Root", "paw r", "paw l"], "edges": [[0, 1]]})
    )
    assert layout.pairs == ((1, 0), (4, 3))
