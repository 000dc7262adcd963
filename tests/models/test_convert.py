"""Converted models, compared with plain numpy versions of their authors' preprocessing."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import gcnsearch
from gcnsearch import InputError

from support import SHARED, load_reference_weights, needs_shared

pytestmark = needs_shared


def load_state(case):
    return {
        key: torch.from_numpy(value).float()
        for key, value in load_reference_weights().state(SHARED / f"reference/{case}.json").items()
    }


def align_clip(clip):
    """Rotate `clip` (T, M, V, C) so that the first frame's spine lies along z and then its shoulders along x."""
    for start, end, axis in [(0, 1, [0, 0, 1]), (4, 8, [1, 0, 0])]:
        rotation, _ = Rotation.align_vectors(axis, clip[0, 0, end] - clip[0, 0, start])
        clip = clip @ rotation.as_matrix().T
    return clip


def resize_clip(clip, frames):
    series = torch.from_numpy(clip).flatten(1).T[None]
    interpolated = torch.nn.functional.interpolate(series, frames, mode="linear")
    return interpolated[0].T.reshape(frames, *clip.shape[1:]).numpy()


def convert_to_batch(clip):
    """Convert `clip` (T, M, V, C) to (1, C, T, V, M)."""
    return torch.from_numpy(clip).float().permute(3, 0, 2, 1)[None]


def normalize_bounding_box(clip):
    low = clip.min((0, 1, 2))
    high = clip.max((0, 1, 2))
    return 2 * (clip - low) / (high - low) - 1


REFERENCE_PREPROCESSING = {
    "stgcn": lambda clip: np.concatenate([clip, np.zeros((300 - len(clip), *clip.shape[1:]))]),
    "agcn": lambda clip: align_clip(clip - clip[:, :1, 1:2])[np.arange(300) % len(clip)],
    "ctrgcn": lambda clip: resize_clip((clip - clip[0, 0, 1])[2:-2], 64),
    "stgcnpp": lambda clip: align_clip(clip - clip[0, 0, 1])[np.arange(100) % len(clip)],
    "dgstgcn": lambda clip: (clip - clip[0, 0, 1])[np.arange(100) % len(clip)],
    "ctrgcn_ucla": lambda clip: normalize_bounding_box(clip)[np.linspace(0, len(clip) - 1, 52).astype(int)],
}


@pytest.mark.slow
@pytest.mark.parametrize("case", REFERENCE_PREPROCESSING)
def test_converted_model_matches_reference_preprocessing(tmp_path, case):
    name, _, ucla = case.partition("_")
    layout = "ucla-20" if ucla else "ntu-25"
    torch.save({"state_dict": load_state(case)}, tmp_path / "weights.pt")
    gcnsearch.convert(name, "weights.pt", "model", layout=layout)
    model = gcnsearch.load_model("model")

    clip = np.random.default_rng(0).normal(1, 0.4, (83, 1 if ucla else 2, 20 if ucla else 25, 3))
    raw = convert_to_batch(clip)
    expected = convert_to_batch(REFERENCE_PREPROCESSING[case](clip))
    torch.testing.assert_close(model.preprocess(raw), expected, atol=1e-4, rtol=0)
    with torch.no_grad():
        torch.testing.assert_close(
            model(raw), gcnsearch.from_published(name, load_state(case), layout)(expected), atol=1e-4, rtol=0
        )


@pytest.mark.slow
def test_convert_merges_two_asgcn_checkpoints(tmp_path, command):
    weights = load_state("asgcn")
    torch.save({key: value for key, value in weights.items() if not key.startswith("aim.")}, "one.pt")
    torch.save(
        {key.removeprefix("aim."): value for key, value in weights.items() if key.startswith("aim.")},
        "two.pt",
    )
    assert (
        "missing key 'encoder.mlp1.fc1.weight'" in command("convert", "asgcn", "one.pt", "--out", "model").err
    )
    assert command("convert", "asgcn", "one.pt", "two.pt", "--out", "model", "--json").json["classes"] == 60


def test_convert_rejects_checkpoint_that_runs_code(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"fc.weight": FileCreator()}, "weights.pt")
    with pytest.raises(InputError, match="could run code"):
        gcnsearch.convert("agcn", "weights.pt", "model")
    assert not (tmp_path / "ran").exists()
