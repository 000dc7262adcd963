"""An architecture: the immutable data from which a network is built."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, JsonValue, field_validator, model_serializer, model_validator

from gcnsearch.space.settings import Recipe, get_preset_recipe
from gcnsearch.utils import yaml_file
from gcnsearch.utils.schema import FrozenModel, NonNegativeFloat, PositiveInt

VERSION = 2
MAX_LAYERS = 64

Stream = Literal["joint", "bone", "joint_motion", "bone_motion"]

# The keys of a layer that contain modules. A supernet can share weights over the choices in SHARED_SLOTS.
SLOTS = ("basis", "graphs", "spatial", "attention", "temporal", "parallel", "merge")
SHARED_SLOTS = ("graphs", "attention", "temporal", "parallel", "merge")


class ModuleSpec(FrozenModel):
    """A plugin's name and its options: `spatial_graph`, or `{type: chebyshev, order: 2}`."""

    model_config = ConfigDict(extra="allow")

    type: str
    weight: NonNegativeFloat = 1.0  # the coefficient of a graph in its layer's sum
    compat: dict[str, JsonValue] = Field(
        default_factory=dict
    )  # options that reproduce quirks of released code

    @model_validator(mode="before")
    @classmethod
    def _expand_name(cls, data: Any) -> Any:
        if not isinstance(data, str | dict | ModuleSpec):
            raise ValueError("Give one module: its name, or a mapping such as {type: NAME, option: value}")
        return {"type": data} if isinstance(data, str) else data

    @model_serializer
    def _serialize_compactly(self) -> Any:
        """Omit default fields, and reduce a spec without options to its name."""
        data = {"type": self.type, **self.options}
        if self.weight != 1:
            data["weight"] = self.weight
        if self.compat:
            data["compat"] = self.compat
        return data if len(data) > 1 else self.type

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @cached_property
    def key(self) -> str:
        """A string that is equal for specs that build the same module, regardless of `weight`."""
        return json.dumps([self.type, self.options, self.compat], sort_keys=True)

    def __str__(self) -> str:
        return format_value({"type": self.type, **self.options})


class Layer(FrozenModel):
    """The modules and output size of one layer.

    out = relu(merge(relu(temporal(attention(spatial(x, graphs))) + parallel(x))) + residual(x))
    """

    width: Annotated[PositiveInt, Field(le=4096)]
    stride: Annotated[PositiveInt, Field(le=8)] = 1
    basis: ModuleSpec | None = None
    graphs: tuple[ModuleSpec, ...] = ()
    spatial: ModuleSpec
    attention: tuple[ModuleSpec, ...] = ()
    temporal: ModuleSpec
    parallel: tuple[ModuleSpec, ...] = ()
    merge: ModuleSpec | None = None
    residual: Literal["none", "pointwise", "temporal"] = "pointwise"
    widen: Literal["spatial", "temporal"] = "spatial"  # which stage changes the width

    def get_modules(self, name: str) -> tuple[ModuleSpec, ...]:
        """Return the modules in the slot `name` as a tuple, even if the slot takes a single module."""
        value = getattr(self, name)
        if isinstance(value, ModuleSpec):
            return (value,)
        return value or ()


class CheckpointSource(FrozenModel):
    """The source of one of the network's tensors in a published state dict."""

    keys: str
    axes: tuple[int, ...] | None = None  # the axes of the network's tensor, in their stored order


class Compat(FrozenModel):
    """Quirks of a published model's released code. `Space.contains` ignores them, and no search samples them."""

    checkpoint: dict[str, CheckpointSource] = Field(default_factory=dict)
    ignore: tuple[str, ...] = ()  # checkpoint keys that affect no output, or whose values are recomputed
    strip: tuple[str, ...] = ()  # optional prefixes of the checkpoint's keys
    rehang: dict[str, tuple[tuple[int, int], ...]] = Field(default_factory=dict)  # (joint, parent), by layout
    head_deviation: NonNegativeFloat | None = None
    motion_weight: NonNegativeFloat = 2 / 3  # the fusion weight of a motion stream; other streams have 1

    @field_validator("checkpoint", mode="before")
    @classmethod
    def _expand_keys(cls, rules: Any) -> Any:
        if not isinstance(rules, dict):
            return rules
        return {name: {"keys": rule} if isinstance(rule, str) else rule for name, rule in rules.items()}


class Architecture(FrozenModel):
    """An immutable description of a network, created by `load_architecture` or `Space.resolve`.

    Attributes:
        inputs: The input streams.
        stem: Whether all people share one input normalisation, or each has a separate one.
        init: The weight initialisation.
        links: A module that computes graphs from the input, which every layer adds as subsets.
        layers: The layers, from input to output.
        pool: The pooling over joints. Frames and people are always averaged.
        auxiliary: A module that computes an additional loss from the last features.
        recipe: The training settings. Only explicitly set keys apply; the preset supplies the others.
        compat: Settings that reproduce a published model's released code.
    """

    inputs: tuple[Stream, ...] = Field(("joint",), min_length=1)
    stem: Literal["shared", "per_person"] = "shared"
    init: Literal["uniform", "he", "normal"] = "uniform"
    links: ModuleSpec | None = None
    layers: tuple[Layer, ...] = Field(min_length=1, max_length=MAX_LAYERS)
    pool: Literal["mean", "max"] = "mean"
    auxiliary: ModuleSpec | None = None
    recipe: Recipe = Field(default_factory=Recipe)
    compat: Compat = Field(default_factory=Compat)

    def iter_modules(self) -> Iterator[tuple[tuple[str | int, ...], str, ModuleSpec]]:
        """Yield the key path, slot and spec of every module."""
        for slot in ("links", "auxiliary"):
            if spec := getattr(self, slot):
                yield (slot,), slot, spec
        for layer_index, layer in enumerate(self.layers):
            for slot in SLOTS:
                value = getattr(layer, slot)
                if isinstance(value, tuple):
                    for module_index, spec in enumerate(value):
                        yield ("layers", layer_index, slot, module_index), slot, spec
                elif value is not None:
                    yield ("layers", layer_index, slot), slot, value

    def with_recipe(self, **values: Any) -> "Architecture":
        """Return a copy whose recipe also sets `values`."""
        recipe = Recipe(**(self.recipe.model_dump(exclude_unset=True) | values))
        return self.model_copy(update={"recipe": recipe})

    def resolve_recipe(self, preset: str) -> Recipe:
        """Return the recipe, with the value of `preset` for every key that it does not set."""
        return Recipe(**(dict(get_preset_recipe(preset)) | self.recipe.model_dump(exclude_unset=True)))

    def to_data(self) -> dict[str, Any]:
        """Return the content of an architecture file, without default values."""
        data = self.model_dump(mode="json", exclude_defaults=True, exclude={"recipe", "compat"})
        for key in ("recipe", "compat"):
            if section := getattr(self, key).model_dump(mode="json", exclude_unset=True):
                data[key] = section
        return add_format_version(data)

    def to_yaml(self) -> str:
        """Return the text of an architecture file, which `load_architecture` reads."""
        return yaml_file.dump(self.to_data())

    @property
    def key(self) -> str:
        """A string that is equal for equal architectures."""
        return json.dumps(self.to_data(), sort_keys=True)


def add_format_version(content: dict[str, Any]) -> dict[str, Any]:
    """Return `content` with the lowest format version that can represent it.

    The version is part of `Architecture.key`, so a higher one would change the keys of logged trainings.
    """
    return {"version": VERSION if "taper" in content.get("recipe", {}) else 1, **content}


def format_value(value: Any) -> str:
    """Return a short label for a plain value or a module, such as `chebyshev(order=2)`."""
    if isinstance(value, dict) and "type" in value:
        options = [f"{key}={format_value(value[key])}" for key in value if key not in ("type", "compat")]
        return f"{value['type']}({', '.join(options)})" if options else str(value["type"])
    return value if isinstance(value, str) else json.dumps(value)
