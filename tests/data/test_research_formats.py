import re

import numpy as np
import pytest
from hypothesis import given, strategies as st

from gcnsearch import InputError, import_dataset, load_layout, open_dataset
from gcnsearch.data.clip import Clip
from gcnsearch.data.reading.formats.decimals import parse_decimals

from data import formats
from data.factories import assert_clips_equal, create_body_poses, read_clips, read_single_clip, write_file
from support import create_dataset

NAMES = ["S001C001P001R001A001", "S002C002P003R001A050", "S018C003P045R002A061", "S001C002P002R001A002"]
LABELS = [0, 49, 6, 1]


def create_actor(frame_count=20, seed=0, x_offset=0.0):
    return create_body_poses(frame_count, 25, seed=seed, x_offset=x_offset) + np.float32([0, -0.5, 3])


def stack_people(*actors):
    return np.stack(actors, 1)


CLIPS = [
    stack_people(create_actor(12)),
    stack_people(create_actor(15, 1), create_actor(15, 2, x_offset=1)),
    stack_people(create_actor(40, 3)),
    stack_people(create_actor(1, 4)),
]
CLIPS[0][4] = np.nan


def get_splits(dataset):
    """Return the split of each clip, in the order of NAMES."""
    return [record.split for record in sorted(dataset.records, key=lambda record: NAMES.index(record.name))]


@pytest.fixture
def ntu_directory():
    for name, clip in zip(NAMES, CLIPS, strict=True):
        formats.write_ntu(f"ntu/{name}.skeleton", clip)
    return "ntu"


def test_all_ntu_formats_give_same_fingerprint():
    names = [f"{name[:-3]}{label + 1:03}" for name, label in zip(NAMES, LABELS, strict=True)]
    for name, clip in zip(names, CLIPS, strict=True):
        formats.write_ntu(f"raw/{name}.skeleton", clip)
    for part, rows in (("train", slice(2)), ("val", slice(2, 4))):
        formats.write_agcn("agcn", part, names[rows], CLIPS[rows], LABELS[rows])
        formats.write_agcn("stgcn", part, names[rows], CLIPS[rows], LABELS[rows], loop=False)
    doubled = [np.repeat(clip, 2 // clip.shape[1], 1) for clip in CLIPS]
    arrays = formats.create_ctrgcn_arrays("train", CLIPS[:2], LABELS[:2])
    arrays |= formats.create_ctrgcn_arrays("test", doubled[2:], LABELS[2:])
    np.savez("NTU60_CS.npz", **arrays)
    np.savez_compressed("packed.npz", **arrays)
    annotations = [
        formats.create_pyskl_annotation(name, clip, label, scored=False)
        for name, clip, label in zip(names, CLIPS, LABELS, strict=True)
    ]
    split = {"xsub_train": names[:2], "xsub_val": names[2:]}
    formats.write_pickle("ntu60_3danno.pkl", {"split": split, "annotations": annotations})

    clips = [Clip("", clip, str(label)) for clip, label in zip(CLIPS, LABELS, strict=True)]
    expected = create_dataset(clips, load_layout("ntu-25")).fingerprint
    assert open_dataset("raw").fingerprint == expected
    for source in ("agcn", "stgcn", "NTU60_CS.npz", "packed.npz", "ntu60_3danno.pkl"):
        dataset = open_dataset(source)
        assert (dataset.fingerprint, dataset.layout.name) == (expected, "ntu-25")
        assert [record.frames for record in dataset.records] == [12, 15, 40, 1]
        assert [record.split for record in dataset.records] == ["train", "train", "test", "test"]
        assert dataset.records[1].subject == (None if source.endswith("npz") else "3")


@pytest.mark.parametrize(
    ("split", "expected_parts"),
    [
        (None, "train test train train"),
        ("xsub", "train test train train"),
        ("xview", "test train train train"),
        ("xset", "test train train test"),
        ("ntu60-xsub", "train test train"),
    ],
)
def test_ntu_standard_splits_assign_expected_parts(split, expected_parts, ntu_directory):
    assert get_splits(import_dataset(ntu_directory, "out", split=split)) == expected_parts.split()


@pytest.mark.parametrize("directory", ["ntu", "."])
def test_ntu_excluded_clips_are_listed_and_not_counted_as_failures(directory, ntu_directory):
    write_file(
        f"{directory}/samples_with_missing_skeletons.txt", "Please ignore:\r\n\r\n" + "\r\n".join(NAMES[1:])
    )
    dataset = open_dataset(ntu_directory)
    assert [record.name for record in dataset.records] == NAMES[:1]
    reasons = [reason for _, reason in dataset.skipped]
    assert reasons == ["it is listed in samples_with_missing_skeletons.txt"] * 3


GHOSTS = {
    "brief": lambda frame: {9: create_actor(40, 9, x_offset=2)[frame]} if frame < 8 else {},
    "wide": lambda frame: {9: create_actor(40, 9, x_offset=2)[frame][:, [1, 0, 2]]},
    "still": lambda frame: {9: 2 * create_actor(40, 9, x_offset=2)[0]},
}


@pytest.mark.parametrize("get_ghost_bodies", GHOSTS.values(), ids=GHOSTS)
def test_ntu_ghost_body_is_removed(get_ghost_bodies):
    actor_poses = create_actor(40)
    frames = [get_ghost_bodies(frame) | {1: pose} for frame, pose in enumerate(actor_poses)]
    file = write_file("a.skeleton", formats.format_ntu_text(frames))
    assert_clips_equal(read_single_clip(file).keypoints, stack_people(actor_poses))


def test_ntu_single_horizontal_body_is_kept():
    lying = stack_people(create_actor()[..., [1, 0, 2]])
    assert_clips_equal(read_single_clip(formats.write_ntu("a.skeleton", lying)).keypoints, lying)


def test_ntu_person_index_is_stable_when_ids_and_order_change():
    pair = stack_people(1.2 * create_actor(40), create_actor(40, 1, x_offset=1.5))
    pair[18:21] = np.nan
    frames = [{1: a, 2: b} if frame % 2 else {2: b, 1: a} for frame, (a, b) in enumerate(pair[:18])]
    frames += [{}] * 3 + [{3: b, 4: a} for a, b in pair[21:]]
    assert_clips_equal(
        read_single_clip(write_file("a.skeleton", formats.format_ntu_text(frames))).keypoints, pair
    )


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text[:-20], "ends within its last frame"),
        (lambda text: "3" + text[1:], "ends before its last frame"),
        (lambda text: "1" + text[1:], "line 30: there are more frames"),
        (lambda text: text.replace("\n25", "\n20"), "line 4: a body must have 25 joints"),
        (lambda text: text.replace("\n0.", "\nO.", 1), "not a number"),
    ],
)
def test_ntu_corrupt_file_error_gives_location_and_cause(corrupt_text, message):
    text = formats.format_ntu_text([{1: pose} for pose in create_actor(2)])
    with pytest.raises(InputError, match=f"a.skeleton: .*{message}"):
        read_clips(write_file("a.skeleton", corrupt_text(text)))


@pytest.mark.slow
@given(st.lists(st.from_regex(r"-?[0-9]{1,2}(\.[0-9]{0,18})?(E-0[0-9])?|NaN", fullmatch=True), min_size=1))
def test_parse_decimals_equals_float_bit_for_bit(tokens):
    ends = 15 + np.cumsum([len(token) + 1 for token in tokens])
    text = f"{'':16}{' '.join(tokens)}  ".encode()
    values = parse_decimals(text, ends - [len(token) for token in tokens], ends)
    assert [*map(repr, values.tolist())] == [repr(float(token)) for token in tokens]


def test_kinetics_directories_give_labels_and_splits():
    poses = stack_people(create_body_poses(9, 18) * 1.5, create_body_poses(9, 18, seed=1, x_offset=2))
    poses[3] = np.nan
    formats.write_kinetics("k/kinetics_train/a.json", poses)
    formats.write_kinetics("k/kinetics_val/b.json", poses[4:], "flipping pancake")
    formats.write_kinetics("k/kinetics_val/nobody.json", poses[3:4])
    write_file("k/kinetics_val_label.json", {"b": {"has_skeleton": True, "label_index": 3}})
    dataset = open_dataset("k")
    assert [(record.label, record.split) for record in dataset.records] == [
        ("dancing", "train"),
        ("flipping pancake", "test"),
    ]
    assert (dataset.layout.name, dataset.channels) == ("openpose-18", "xys")
    assert dataset.skipped == [("kinetics_val/nobody", "nobody is seen in it")]
    assert_clips_equal(dataset.keypoints(0), poses)


def test_agcn_kinetics_arrays_have_score_channel():
    clips = [stack_people(create_body_poses(9, 18, seed=seed)) for seed in range(2)]
    dataset = open_dataset(formats.write_agcn("k", "train", ["a", "b"], clips, [0, 1], loop=False))
    assert (dataset.layout.name, dataset.channels) == ("openpose-18", "xys")


def test_agcn_recurring_pose_is_not_treated_as_loop_padding():
    clip = stack_people(create_actor(30)[[0, 1, 2, 0, 1, 2, 0, 3]])
    assert_clips_equal(read_single_clip(formats.write_agcn("d", "val", ["a"], [clip], [0])).keypoints, clip)


def test_agcn_label_count_mismatch_is_rejected():
    with pytest.raises(InputError, match=r"train_label\.pkl: there are 3 names for 4 clips"):
        read_clips(formats.write_agcn("d", "train", NAMES[:3], CLIPS, LABELS[:3]))


def test_pyskl_split_option_selects_named_split(caplog):
    annotations = [
        formats.create_pyskl_annotation(name, clip, scored=False)
        for name, clip in zip(NAMES, CLIPS, strict=True)
    ]
    names_by_part = {
        "xsub_train": NAMES[:3],
        "xsub_val": NAMES[3:],
        "mine_train": NAMES[2:],
        "mine_val": NAMES[:1],
    }
    file = formats.write_pickle("a.pkl", {"split": names_by_part, "annotations": annotations})
    assert get_splits(import_dataset(file, "default")) == ["train", "train", "train", "test"]
    assert re.search(r"split`? \w+ .*mine, xsub", caplog.text)
    dataset = import_dataset(file, "mine", split="mine")
    assert get_splits(dataset) == ["test", "train", "train"]
    assert dataset.skipped == [(NAMES[1], "the split does not list it")]
    with pytest.raises(InputError, match="Did you mean 'mine'"):
        import_dataset(file, "other", split="mien")


def test_agcn_sibling_directories_are_named_splits():
    for directory, rows in (("xsub", slice(1)), ("xview", slice(1, 4))):
        formats.write_agcn(f"ntu/{directory}", "val", NAMES[rows], CLIPS[rows], LABELS[rows])
    assert [len(read_clips("ntu", split=split)) for split in (None, "xview")] == [1, 3]


def test_pyskl_invalid_annotation_is_skipped():
    annotations = [
        formats.create_pyskl_annotation(str(n), stack_people(create_body_poses(5, 17, seed=n)))
        for n in range(5)
    ]
    annotations[2]["keypoint_score"] = np.ones(3)
    dataset = open_dataset(formats.write_pickle("a.pkl", annotations))
    assert (len(dataset), [file for file, _ in dataset.skipped]) == (4, ["a.pkl, clip 2"])
