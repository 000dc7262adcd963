"""The network class of all architectures. Built from a space, it is a supernet."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from gcnsearch.data.layout import Layout
from gcnsearch.nn.block import Block, State
from gcnsearch.nn.contracts import Auxiliary, Context, EdgeSpatial, Links, Module
from gcnsearch.nn.layers import Norm
from gcnsearch.nn.optimized_forward import compute_pooled_features
from gcnsearch.nn.slots import Slot, build_module
from gcnsearch.space.architecture import Architecture, Compat
from gcnsearch.space.space import Space
from gcnsearch.utils.errors import InputError


@dataclass(frozen=True)
class Task:
    """The properties of a network that the dataset determines.

    Attributes:
        layout: The skeleton.
        classes: The number of classes.
        people: The number of people in a clip, M.
        channels: The number of channels of all input streams together, C.
    """

    layout: Layout
    classes: int
    people: int
    channels: int


class Network(nn.Module):
    """Maps clips (N, C, T, V, M) to logits.

    Args:
        source: An architecture, or a space. Built from a space, the network is a supernet: it holds every module
            that the space allows, and runs the candidate given to `select`, which may be a mixture, a single path
            or anything between. Inactive modules are not run.
        task: The skeleton and the input and output sizes.

    Raises:
        InputError: If a module cannot be built, or the space has a decision whose values cannot share weights.
    """

    parents: Tensor

    def __init__(self, source: Architecture | Space, task: Task) -> None:
        super().__init__()
        alternatives = [source] if isinstance(source, Architecture) else _list_alternatives(source)
        architecture = alternatives[0]
        self.architecture = architecture
        self.task = task
        self.selection_version = 0  # part of cache keys, so that candidates do not share cached features
        layout = _reparent_joints(task.layout, architecture.compat)
        channels = task.channels
        identity = torch.eye(len(layout))[None]
        context = Context(
            layout, channels, channels, identity, input_channels=channels, init=architecture.init
        )

        people = task.people if architecture.stem == "per_person" else 1
        self.stem = context.norm(people * len(layout) * channels)
        self.links: Links | None = (
            build_module("links", architecture.links, context) if architecture.links else None
        )
        context = replace(context, links=self.links.subsets if self.links else 0)
        self.layers = nn.ModuleList()
        for index, layer in enumerate(architecture.layers):
            self.layers.append(Block([alternative.layers[index] for alternative in alternatives], context))
            context = replace(context, in_channels=layer.width, layer=index + 1)
        first_block = self.blocks[0]
        last_block = self.blocks[-1]
        self.edge_stem = (
            context.norm(self.stem.num_features) if isinstance(first_block.spatial, EdgeSpatial) else None
        )
        self.register_buffer("parents", torch.tensor(task.layout.parents), persistent=False)

        head_channels = context.in_channels * (2 if isinstance(last_block.spatial, EdgeSpatial) else 1)
        self.head = nn.Linear(head_channels, task.classes)
        context.initialise(self.head, fan_in=head_channels, fan_out=task.classes)
        if architecture.compat.head_deviation is not None:
            nn.init.normal_(self.head.weight, 0, architecture.compat.head_deviation)
            nn.init.zeros_(self.head.bias)
        self.auxiliary: Auxiliary | None = None
        if architecture.auxiliary:
            self.auxiliary = build_module(
                "auxiliary", architecture.auxiliary, replace(context, basis=last_block.basis)
            )

    @property
    def blocks(self) -> list[Block]:
        """`layers` as a typed list."""
        return list(self.layers)  # type: ignore[arg-type]

    def select(self, candidate: Architecture) -> None:
        """Run `candidate`, an architecture in the supernet's space, in subsequent forward passes."""
        for block, layer in zip(self.blocks, candidate.layers, strict=True):
            block.select(layer)
        self.architecture = candidate
        self.selection_version += 1

    def extract(self) -> "Network":
        """Return a standalone network for the selected candidate, with a copy of its weights."""
        with torch.random.fork_rng(devices=[]):
            network = Network(self.architecture, self.task).to(self.head.weight)
        # A slot numbers its modules, so one module can have different names in the two networks.
        supernet_prefixes = {
            f"{path}.{name}.": f"{path}.{supernet_name}."
            for path, slot in network.named_modules()
            if isinstance(slot, Slot)
            for name, supernet_name in slot.map_names(self.get_submodule(path)).items()  # type: ignore[arg-type]
        }

        def translate_key(key: str) -> str:
            for prefix, supernet_prefix in supernet_prefixes.items():
                if key.startswith(prefix):
                    return supernet_prefix + key.removeprefix(prefix)
            return key

        weights = self.state_dict()
        network.load_state_dict({key: weights[translate_key(key)] for key in network.state_dict()})
        return network.train(self.training)

    def iterate_active_modules(self) -> Iterator[Module]:
        """Yield the plugin modules that the selected candidate runs."""
        yield from (module for module in (self.links, self.auxiliary) if module)
        for block in self.blocks:
            yield from block.iterate_active_modules()

    def forward(self, x: Tensor, present: Tensor | None = None) -> Tensor:
        """Classify a batch of clips.

        Args:
            x: Clips (N, C, T, V, M).
            present: A boolean CPU tensor (N, M), False only for people whose input is all zeros. If None, it is
                computed from `x`, which synchronizes a GPU.

        Returns:
            Logits (N, classes).

        Raises:
            InputError: If the shape of `x` does not match the task.
        """
        return self.classify(compute_pooled_features(self, x, present), clips=x.shape[0])

    def forward_features(self, x: Tensor) -> State:
        """Return the last layer's state for clips (N, C, T, V, M). Person m of clip n is in row n·M + m."""
        return self.apply_layers(self.apply_stem(x))

    def apply_stem(self, x: Tensor) -> State:
        """Return the first layer's input state for clips (N, C, T, V, M)."""
        self._check_shape(x)
        joints = _normalize_input(x, self.stem)
        edges = (
            _normalize_input(x - x.index_select(3, self.parents), self.edge_stem) if self.edge_stem else None
        )
        links = self.links(to_channels_last(x).flatten(0, 1)) if self.links else None
        return State(joints, edges, links)

    def apply_layers(self, state: State) -> State:
        """Pass `state` through every block."""
        for block in self.layers:
            state = block(state)
        return state

    def pool(self, state: State) -> Tensor:
        """Reduce over joints and frames to (N·M, C), with any edge features concatenated."""
        streams = [stream for stream in (state.joints, state.edges) if stream is not None]
        if self.architecture.pool == "max":
            streams = [stream.amax(1, keepdim=True) for stream in streams]
        return torch.cat([stream.mean((1, 2)) for stream in streams], 1)

    def classify(self, pooled: Tensor, clips: int) -> Tensor:
        """Average `pooled` (clips·M, C) over people, and return logits (clips, classes)."""
        return self.head(pooled.view(clips, -1, self.head.in_features).mean(1))

    def _check_shape(self, x: Tensor) -> None:
        task = self.task
        has_shared_stem = self.architecture.stem == "shared"
        is_valid = (
            x.ndim == 5
            and x.shape[1] == task.channels
            and x.shape[3] == len(task.layout)
            and (has_shared_stem or x.shape[4] == task.people)
        )
        if not is_valid:
            raise InputError(
                f"the input has shape {tuple(x.shape)}",
                f"This network takes (clips, {task.channels} channels, frames, {len(task.layout)} joints, "
                f"{'any number of' if has_shared_stem else task.people} people).",
            )


def to_channels_last(x: Tensor) -> Tensor:
    """Permute (N, C, T, V, M) to (N, M, V, T, C)."""
    return x.permute(0, 4, 3, 2, 1)


def _normalize_input(x: Tensor, stem: Norm) -> Tensor:
    """Map clips (N, C, T, V, M) to features (N·M, V, T, C), normalizing each coordinate of each joint."""
    x = x.permute(0, 2, 4, 3, 1)
    x = stem(x.reshape(-1, stem.num_features)).view(x.shape)
    return x.permute(0, 2, 3, 1, 4).flatten(0, 1).contiguous()


def _reparent_joints(layout: Layout, compat: Compat) -> Layout:
    """Return `layout` with the (joint, parent) edges of `compat.rehang`, to match a published skeleton."""
    new_edges = compat.rehang.get(layout.name, ())
    removed_edges = [{joint, layout.parents[joint]} for joint, _ in new_edges]
    remaining_edges = [edge for edge in layout.edges if set(edge) not in removed_edges]
    return replace(layout, edges=(*remaining_edges, *new_edges))


def _list_alternatives(space: Space) -> list[Architecture]:
    for decision in space.decisions:
        if not decision.shared:
            raise InputError(
                f"the values of decision '{decision.name}' cannot share one set of weights",
                "A supernet covers graphs, attention, windows and temporal operators. Fix the other choices.",
            )
    return [space.resolve({}), *space.list_variants()]
