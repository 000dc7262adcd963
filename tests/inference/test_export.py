import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import gcnsearch
from gcnsearch import InputError
from gcnsearch.models.model import Model, Signature

from support import MODELS, write_space

EXAMPLE_PLUGIN = Path(__file__).parents[2] / "plugins/example/gcnsearch_mirror_graph.py"


def create_perturbed_model(architecture, preset):
    """Return a model with randomly perturbed weights, and batch-norm statistics that match them."""
    signature = Signature(
        gcnsearch.load_layout("ucla-20"), "xyz", 2, ("walk", "<b>wave</b>", "saut à la corde")
    )
    torch.manual_seed(0)
    model = Model(architecture, architecture.with_recipe(frames=12).resolve_recipe(preset), signature)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.05)
        for _ in range(20):
            model(torch.from_numpy(generate_keypoints(4, 15)))
    return model.eval()


def generate_keypoints(clip_count, frames):
    rng = np.random.default_rng(frames)
    poses = rng.normal(2, 0.3, (clip_count, 3, 1, 20, 2))
    keypoints = poses + rng.normal(0, 0.03, (clip_count, 3, frames, 20, 2)).cumsum(2)
    keypoints = np.where(rng.random((clip_count, 1, frames, 20, 2)) < 0.1, np.nan, keypoints)
    keypoints[::2, ..., 1] = np.nan  # an absent person
    keypoints[1::3, :, -4:] = np.nan  # padding
    keypoints[-1, :, :, 7] = np.nan  # a joint that is never detected
    return keypoints.astype(np.float32)


def export_and_verify(model):
    gcnsearch.export(model, "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    for clip_count, frames in [(1, 9), (7, 9), (1, 40), (7, 40)]:
        keypoints = generate_keypoints(clip_count, frames)
        np.testing.assert_allclose(
            session.run(None, {"keypoints": keypoints})[0],
            model(torch.from_numpy(keypoints)).detach(),
            atol=1e-4,
            rtol=0,
        )
    return session


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_export_of_published_model_matches_torch_with_paper_preprocessing(name):
    """Export one narrow layer of each stride. benchmarks/onnx_models.py exports the whole models."""
    architecture = gcnsearch.load_architecture(name, "paper")
    source_layers = architecture.layers[0], next(layer for layer in architecture.layers if layer.stride == 2)
    layers = tuple(layer.model_copy(update={"width": layer.width // 8}) for layer in source_layers)
    export_and_verify(create_perturbed_model(architecture.model_copy(update={"layers": layers}), "paper"))


@pytest.mark.slow
def test_export_with_plugin_stores_classes_and_layout(tmp_path):
    gcnsearch.use_plugin(EXAMPLE_PLUGIN)
    file = write_space(
        tmp_path,
        "[learned, {type: mirror_graph, weight: 0.4}]",
        "inputs: [joint, bone, bone_motion]\npool: max",
    )
    model = create_perturbed_model(gcnsearch.load_architecture(file), "standard")
    metadata = export_and_verify(model).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == list(model.classes)
    assert json.loads(metadata["layout"])["joints"][3] == "head"
    assert str(Path(gcnsearch.__file__).parent).encode() not in Path("model.onnx").read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        gcnsearch.export(model, "model.onnx")


def test_export_error_names_missing_package(monkeypatch):
    monkeypatch.setattr(
        "gcnsearch.inference.export.find_spec", lambda name: None if name == "onnxscript" else name
    )
    with pytest.raises(InputError, match=r"(?s)needs onnxscript.*`onnx` extra"):
        gcnsearch.export("model", "model.onnx")
