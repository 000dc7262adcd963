"""Skeleton layouts: the names of the joints, and the bones that connect them."""

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from gcnsearch.utils import yaml_file
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.files import StrPath
from gcnsearch.utils.yaml_file import Node

MAX_JOINTS = 1024
# MediaPipe's layouts, in which x and y are image coordinates and z is a depth estimate.
IMAGE_LAYOUTS = ("mediapipe-33", "hand-21", "hands-42", "holistic-75")

# The letter that abbreviates a side in `LHip`, `l_hip` or `hip.L`.
_SIDE_ABBREVIATION = r"^(?:([LR])(?=[A-Z])|([LRlr])(?=[_ .]))|(?<=[_ .])([LRlr])$"


@dataclass(frozen=True)
class Layout:
    """A skeleton as an undirected graph, which may have cycles and several connected components.

    Create one with `load_layout`. `len(layout)` is the joint count V.

    Attributes:
        name: The name that messages show. Equality ignores it.
        joints: The joint names, in the order of the V axis.
        edges: The bones, as pairs of joint indices.
        centre: The index of the joint at the root of `parents`.
        pairs: The (left, right) pairs of joint indices that mirroring swaps.
    """

    name: str = field(compare=False)
    joints: tuple[str, ...]
    edges: tuple[tuple[int, int], ...]
    centre: int
    pairs: tuple[tuple[int, int], ...] = ()

    def __len__(self) -> int:
        return len(self.joints)

    def adjacency(self) -> NDArray[np.float64]:
        """Return the symmetric adjacency matrix (V, V): 1 where a bone connects two joints, or else 0."""
        matrix = np.zeros((len(self), len(self)))
        for first, second in self.edges:
            matrix[first, second] = matrix[second, first] = 1
        return matrix

    def distances(self) -> NDArray[np.float64]:
        """Return the shortest path lengths (V, V) in bones, with infinity between separate components."""
        from scipy.sparse.csgraph import shortest_path

        return shortest_path(self.adjacency(), unweighted=True)

    @cached_property
    def parents(self) -> tuple[int, ...]:
        """Each joint's neighbour on a shortest path to the centre. A component's root is its own parent."""
        adjacency = self.adjacency()
        parents: dict[int, int] = {}
        for root in (self.centre, *range(len(self))):
            parents.setdefault(root, root)
            queue = deque([root])
            while queue:
                joint = queue.popleft()
                neighbours = np.flatnonzero(adjacency[joint]).tolist()
                children = [neighbour for neighbour in neighbours if neighbour not in parents]
                parents.update(dict.fromkeys(children, joint))
                queue.extend(children)
        return tuple(parents[joint] for joint in range(len(self)))

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """Each joint's distance, in bones, from the root of its component."""
        depths = [0] * len(self)
        for joint in range(len(self)):
            ancestor = joint
            while self.parents[ancestor] != ancestor:
                ancestor = self.parents[ancestor]
                depths[joint] += 1
        return tuple(depths)

    def to_data(self) -> dict[str, Any]:
        """Return the layout as the JSON-compatible content of a layout file."""
        return {
            "name": self.name,
            "joints": list(self.joints),
            "edges": [list(edge) for edge in self.edges],
            "centre": self.centre,
            "pairs": [list(pair) for pair in self.pairs],
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], location: object = "layout") -> "Layout":
        """Create a layout from the content of a layout file.

        Args:
            data: A mapping with `joints` and `edges`, and optionally `name`, `centre` and `pairs`.
            location: The origin of `data`, for error messages.

        Returns:
            The layout.

        Raises:
            InputError: If `data` is not a valid layout.
        """
        return _parse_layout(Node.wrap(data, str(location)), "custom")


def load_layout(layout: Layout | StrPath) -> Layout:
    """Load a skeleton layout.

    Args:
        layout: The case-insensitive name of a built-in layout such as `coco-17`, or the path of a YAML
            layout file. A `Layout` is returned unchanged.

    Returns:
        The layout.

    Raises:
        InputError: If `layout` is neither a built-in name nor a valid layout file.
    """
    if isinstance(layout, Layout):
        return layout
    builtin_layouts = load_builtin_layouts()
    name = str(layout).lower()
    if name in builtin_layouts:
        return builtin_layouts[name]
    path = Path(layout)
    if not path.is_file():
        raise InputError(
            f"'{layout}' is neither a built-in layout nor a file",
            format_choices_hint(name, builtin_layouts, "Built in"),
        )
    return _parse_layout(yaml_file.read(path), path.stem)


@cache
def load_builtin_layouts() -> dict[str, Layout]:
    """Return the layouts of `layouts.yaml`, by name."""
    document = yaml_file.read(Path(__file__).with_name("layouts.yaml"))
    return {name: _parse_layout(node, name) for name, node in document.value.items()}


class _LayoutFile(BaseModel):
    """The schema of a layout file. Edges, the centre and pairs refer to joints by name or by index."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: str | None = None
    joints: list[str] = Field(min_length=2, max_length=MAX_JOINTS)
    edges: list[Annotated[list[JsonValue], Field(min_length=2)]] = Field(min_length=1)
    centre: JsonValue = None
    pairs: list[tuple[JsonValue, JsonValue]] | None = None


def _parse_layout(node: Node, default_name: str) -> Layout:
    node.require_mapping("a layout")
    content = node.validate(_LayoutFile)
    joints = tuple(content.joints)
    joint_name, occurrence_count = Counter(joints).most_common(1)[0]
    if occurrence_count > 1:
        raise InputError(
            f"the joint '{joint_name}' is listed twice",
            "Use unique names.",
            node.find_nearest(["joints"]).location,
        )

    edges = _parse_edges(node.value["edges"], joints)
    if not edges:
        raise InputError(
            "no edge joins two different joints", "List the bones.", node.find_nearest(["edges"]).location
        )
    if content.pairs is None:
        pairs = _infer_mirror_pairs(joints)
    else:
        pair_nodes = [pair.value for pair in node.value["pairs"].value]
        pairs = [(_parse_joint(left, joints), _parse_joint(right, joints)) for left, right in pair_nodes]
    has_centre = content.centre is not None
    centre = _parse_joint(node.value["centre"], joints) if has_centre else _infer_centre(joints, edges)
    return Layout(content.name or default_name, joints, edges, centre, tuple(pairs))


def _parse_joint(node: Node, joints: tuple[str, ...]) -> int:
    """Return the index of the joint that `node` refers to by index or by name."""
    if type(node.value) is int and 0 <= node.value < len(joints):
        return node.value
    if node.value in joints:
        return joints.index(node.value)
    reference = node.unwrap()
    hint = (
        f"Indices range from 0 to {len(joints) - 1}. {format_choices_hint(str(reference), joints, 'Joints')}"
    )
    raise InputError(f"there is no joint {reference!r}", hint, node.location)


def _parse_edges(node: Node, joints: tuple[str, ...]) -> tuple[tuple[int, int], ...]:
    """Expand chains of joints into sorted, distinct edges without self-loops."""
    chains = [[_parse_joint(joint, joints) for joint in chain.value] for chain in node.value]
    edges = {(min(edge), max(edge)) for chain in chains for edge in pairwise(chain) if edge[0] != edge[1]}
    return tuple(sorted(edges))


def _infer_centre(joints: tuple[str, ...], edges: tuple[tuple[int, int], ...]) -> int:
    """Return the joint with the smallest total distance to the others."""
    distances = Layout("", joints, edges, 0).distances()
    return int(np.minimum(distances, len(joints)).sum(1).argmin())


def _infer_mirror_pairs(joints: tuple[str, ...]) -> list[tuple[int, int]]:
    """Pair the joints whose names differ only in side: `left` and `right` in any case, or `LHip` and `RHip`."""
    indices = {
        re.sub(_SIDE_ABBREVIATION, _expand_side, joint).lower(): index for index, joint in enumerate(joints)
    }
    right_names = {index: name.replace("left", "right") for name, index in indices.items() if "left" in name}
    return [(left_index, indices[name]) for left_index, name in right_names.items() if name in indices]


def _expand_side(match: re.Match[str]) -> str:
    return "left" if match[0] in "Ll" else "right"
