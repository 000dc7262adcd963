from dataclasses import replace

import pytest
import torch

import gcnsearch
from gcnsearch import InputError
from gcnsearch.data.layout import Layout

from support import create_chain_layout, create_dataset, create_small_clips, create_small_dataset, write_space

NO_UPDATE_OVERRIDES = {"learning_rate": 1e-12, "epochs": 1}


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("transfer")
    return gcnsearch.retrain(write_space(directory), data=create_small_dataset(), out=directory / "run")


def load_network(training):
    return gcnsearch.load_model(training.model).network


@pytest.mark.slow
def test_transfer_keeps_head_rows_of_known_classes(pretrained):
    clips = [replace(clip, label=clip.label.replace("class 0", "new")) for clip in create_small_clips()]
    tuned = gcnsearch.retrain(
        pretrained.model,
        init=pretrained.model,
        data=create_dataset(clips, create_chain_layout(5)),
        overrides=NO_UPDATE_OVERRIDES,
    )
    source = load_network(pretrained)
    target = load_network(tuned)
    assert (tuned.init["partly kept"], tuned.init["reset"]) == (["head"], [])
    torch.testing.assert_close(target.head.weight[:2], source.head.weight[1:])
    torch.testing.assert_close(
        target.layers[1].spatial.project.conv.weight, source.layers[1].spatial.project.conv.weight
    )


def test_transfer_reorders_graphs_by_joint_name(pretrained):
    chain = create_chain_layout(5)
    data = create_dataset(create_small_clips(), Layout("reversed", chain.joints[::-1], chain.edges, 4))
    source = load_network(pretrained)
    target = load_network(
        gcnsearch.retrain(pretrained.run, init=pretrained.model, data=data, overrides=NO_UPDATE_OVERRIDES)
    )
    torch.testing.assert_close(
        target.layers[0].graphs["learned"].graph, source.layers[0].graphs["learned"].graph.flip(1, 2)
    )


def test_transfer_resets_graphs_and_stem_for_new_joints(pretrained):
    tuned = gcnsearch.retrain(
        pretrained.run,
        init=pretrained.model,
        data=create_dataset(create_small_clips(joints=7), create_chain_layout(7)),
    )
    assert tuned.init["reset"] == ["stem", "layers.0.graphs", "layers.1.graphs"]
    assert "layers.1.temporal" in tuned.init["kept"]


def test_transfer_rejects_model_without_matching_layer(pretrained):
    with pytest.raises(InputError, match="no layer of the initial model matches"):
        gcnsearch.retrain("dgnn", init=pretrained.model, data=create_small_dataset())
