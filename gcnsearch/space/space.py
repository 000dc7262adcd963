"""A search space: an architecture in which some values are choices."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gcnsearch.space.architecture import Architecture, ModuleSpec, add_format_version
from gcnsearch.space.decisions import Chooser, Decision, Point, prune_mixture
from gcnsearch.space.expressions import Expression, normalize_value
from gcnsearch.space.settings import SearchSettings
from gcnsearch.utils.yaml_file import Node

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True, eq=False)
class Space:
    """An immutable search space, created by `load_space`. Each of its points is a valid architecture.

    A point maps decision names to values. A decision is *free* unless it is in `fixed`, and is *active* at
    a point if its value affects the architecture there.

    Attributes:
        name: The stem of the space file.
        preset: The preset that was applied.
        search: The search settings.
        document: The parsed file, with the preset and overrides applied.
        expression: The syntax tree of the architecture keys in `document`.
        all_decisions: The free and fixed decisions, by name.
        fixed: The values of the fixed decisions.
    """

    name: str
    preset: str
    search: SearchSettings
    document: Node = field(repr=False)
    expression: Expression = field(repr=False)
    all_decisions: dict[str, Decision] = field(repr=False)
    fixed: Point = field(default_factory=dict, repr=False)

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """The free decisions, in file order. Some may be inactive at a given point."""
        return tuple(decision for name, decision in self.all_decisions.items() if name not in self.fixed)

    def with_fixed(self, point: Point) -> "Space":
        """Return the subspace in which the decisions of `point` are fixed to its values."""
        return replace(self, fixed={**self.fixed, **point})

    def with_defaults(self, point: Point) -> "Space":
        """Return a copy whose decisions have the values of `point` as explicit defaults."""
        updated_decisions = {
            name: replace(self.all_decisions[name], default=value, has_explicit_default=True)
            for name, value in point.items()
        }
        return replace(self, all_decisions=self.all_decisions | updated_decisions)

    def with_search(self, **settings: Any) -> "Space":
        """Return a copy with these search settings replaced. They are not validated."""
        return replace(self, search=self.search.model_copy(update=settings))

    def to_data(self) -> dict[str, Any]:
        """Return the content of a space file, with the preset applied and every search setting explicit."""
        return add_format_version({**self.document.unwrap(), "search": self.search.model_dump(mode="json")})

    def get_default_point(self) -> Point:
        """Return the point at which every free decision has its default value."""
        return {decision.name: decision.default for decision in self.decisions}

    def list_active_decisions(self, point: Point) -> list[Decision]:
        """Return the free decisions that are active at `point`."""
        decisions = []

        def record_decision(decision: Decision) -> Any:
            decisions.append(decision)
            return point.get(decision.name, decision.default)

        self.build(record_decision)
        return decisions

    def build(self, choose: Chooser) -> Architecture:
        """Return the architecture that `choose` selects. It is called once for each free, active decision."""
        values = dict(self.fixed)

        def choose_once(decision: Decision) -> Any:
            if decision.name not in values:
                values[decision.name] = choose(self.all_decisions[decision.name])
            return values[decision.name]

        return Architecture.model_validate(self.expression.resolve(choose_once)[0])

    def resolve(self, point: Point) -> Architecture:
        """Convert a point to an architecture.

        Args:
            point: Values by decision name. A decision that it omits takes its default.

        Returns:
            The architecture at `point`. Mixtures keep all their modules of non-zero weight.
        """
        return self.build(lambda decision: point.get(decision.name, decision.default))

    def sample(self, rng: "Generator") -> Point:
        """Draw a random point.

        Args:
            rng: The NumPy generator to draw from.

        Returns:
            A value for every free decision, including the inactive ones.
        """
        return {decision.name: decision.sample(rng) for decision in self.decisions}

    def prune_point(self, point: Point) -> Point:
        """Return `point` with `prune_mixture` applied to each mixture."""
        mixture_names = {decision.name for decision in self.decisions if decision.kind == "mix_of"}
        return {
            name: prune_mixture(value) if name in mixture_names else value for name, value in point.items()
        }

    def resolve_pruned(self, point: Point) -> Architecture:
        """Return the architecture at `point`, with its mixtures pruned."""
        return self.resolve(self.prune_point(point))

    def locate(self, architecture: Architecture) -> Point | None:
        """Return a point that resolves to `architecture`, or None. See `contains` for the comparison."""
        expected = _normalize_architecture(architecture)
        for point, _ in self.expression.match([expected], self.fixed):
            actual = _normalize_architecture(self.resolve(point))
            actual["recipe"] = expected["recipe"]  # `match` has compared the keys that both recipes set
            if actual == expected:
                return {name: value for name, value in point.items() if name not in self.fixed}
        return None

    def contains(self, architecture: Architecture) -> bool:
        """Test whether an architecture is a point of this space.

        The comparison ignores `compat:`, and every recipe key that the architecture or the space omits.

        Args:
            architecture: Its modules must be written as in the space: `chebyshev` does not match
                `{type: chebyshev, order: 2}`.

        Returns:
            Whether some point resolves to `architecture`.
        """
        return self.locate(architecture) is not None

    @cached_property
    def _validated_variants(self) -> list[tuple[Architecture, Node]]:
        return [(node.validate(Architecture), node) for (node,) in self.expression.list_variants(self.fixed)]

    def list_variants(self) -> list[Architecture]:
        """Return a few architectures that together contain every module that each layer can have."""
        return [architecture for architecture, _ in self._validated_variants]

    def iter_modules(self) -> Iterator[tuple[str, ModuleSpec, Node]]:
        """Yield the slot, spec and source node of each distinct module that can occur."""
        seen_keys = set()
        for architecture, node in self._validated_variants:
            for path, slot, spec in architecture.iter_modules():
                key = (slot, spec.key, spec.weight)
                if key not in seen_keys:
                    seen_keys.add(key)
                    yield slot, spec, node.find_nearest(path)


def _normalize_architecture(architecture: Architecture) -> dict[str, Any]:
    data = architecture.model_dump(mode="json", exclude={"recipe", "compat"})
    return normalize_value(data) | {"recipe": architecture.recipe.model_dump(mode="json", exclude_unset=True)}
