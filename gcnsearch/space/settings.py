"""Training and search settings, and their presets."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, field_validator

from gcnsearch.space.preprocessing import PreprocessingConfig
from gcnsearch.utils.errors import InputError, format_choices_hint
from gcnsearch.utils.schema import (
    Fraction,
    FrozenModel,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

_Radians = NonNegativeFloat


class Recipe(PreprocessingConfig):
    """Preprocessing, optimisation and augmentation settings.

    `warmup`, `drops` and `taper` are fractions of the whole training, so they scale with `epochs`.
    """

    epochs: PositiveFloat = 150
    # Changes of length made to meet a budget, as pairs of (first step, new total step count).
    refits: tuple[tuple[PositiveInt, PositiveInt], ...] = ()
    batch_size: PositiveInt = 32
    optimiser: Literal["adamw", "sgd"] = "adamw"  # SGD has Nesterov momentum 0.9
    learning_rate: PositiveFloat = 0.01
    warmup: Fraction = 0.1
    # The points at which the learning rate is divided by 10. If empty, it decays to zero along a cosine.
    drops: tuple[Fraction, ...] = ()
    weight_decay: NonNegativeFloat = 0.05
    label_smoothing: Fraction = 0.1
    mixup: NonNegativeFloat = 0.0  # the α of the beta distribution by which clips are blended in pairs
    crop: Annotated[Fraction, Field(gt=0)] = 0.8  # the minimum fraction of a clip that a random crop keeps
    hold: NonNegativeFloat = 1.0  # the maximum static padding around a clip, as a fraction of its length
    tempo: Annotated[NonNegativeFloat, Field(le=3)] = 1.0  # the spread of log playback speed along a clip
    rotation: _Radians | tuple[_Radians, _Radians, _Radians] = (0.4, 0.6, 0.3)  # about x, y and z
    stretch: Annotated[Fraction, Field(lt=1)] = 0.2  # the random relative scaling of each axis
    proportions: Annotated[Fraction, Field(lt=1)] = 0.2  # the random relative scaling of each bone
    noise: NonNegativeFloat = 0.0  # the random displacement of each joint, in bone lengths
    mirror: bool = False  # valid only if no label distinguishes left from right
    drift: bool = False  # ST-GCN's simulated camera movement
    # The final fraction of the training, which has weaker augmentation. A value of 0 is not serialised, so
    # that a file without it stays at format version 1.
    taper: Annotated[Fraction, Field(exclude_if=lambda fraction: not fraction)] = 0.0
    precision: Literal["mixed", "float32"] = "mixed"  # mixed applies only on hardware that supports it

    def count_steps_per_epoch(self, clip_count: int) -> int:
        return math.ceil(clip_count / self.batch_size)

    def apply_taper(self, progress: float) -> "Recipe":
        """Return the recipe in effect at `progress`, the completed fraction of the training.

        During the taper, augmentation is reduced so that the training ends on realistic clips.
        """
        if not self.taper or progress < 1 - self.taper:
            return self
        halved_values = {key: getattr(self, key) / 2 for key in ("noise", "hold", "tempo")}
        return self.model_copy(update=halved_values | {"mixup": 0.0})

    def with_epochs(self, epochs: float) -> "Recipe":
        """Return a copy that trains for `epochs`, without `refits`."""
        return self.model_copy(update={"epochs": epochs, "refits": ()})


Cost = Literal["parameters", "flops", "flops_per_person", "latency"]
_COUNT_MULTIPLIERS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "b": 1e9}
_TIME_MULTIPLIERS = {"s": 1, "ms": 1e-3, "us": 1e-6}


class SearchSettings(FrozenModel):
    """The `search` section of a space file."""

    evaluator: Literal["staged", "shared", "trained"] = "staged"
    validation_share: Annotated[Fraction, Field(gt=0, lt=1)] = 0.25
    limit: dict[Cost, PositiveFloat] = Field(default_factory=dict)  # latency is in seconds
    minimise: tuple[Cost, ...] = ()
    start_from: tuple[str, ...] = ()
    # The point that a run resolved for each name in `start_from`.
    start_points: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    start_epochs: PositiveFloat | None = None  # for each start point; by default, as for a trained trial
    timeout: PositiveFloat = 300  # seconds without a training step, after which a trial counts as hung
    stop_early: bool = True

    # Trials that are scored on shared weights.
    shared_trials: NonNegativeInt = 600
    population: Annotated[PositiveInt, Field(ge=2)] = 30
    shared_epochs: PositiveFloat = 60
    warmup: Annotated[Fraction, Field(lt=1)] = 0.3  # the fraction of `shared_epochs` before the first trial
    mode: Literal["single_path", "mixture"] = "single_path"
    validation_clips: PositiveInt = 256  # the maximum clip count for scoring a candidate
    replicas: PositiveInt | None = None  # processes that train the supernet; by default one per GPU in use

    # Trials that are trained from scratch.
    trained_trials: NonNegativeInt = 32
    trained_population: Annotated[PositiveInt, Field(ge=2)] = 8
    trained_epochs: PositiveFloat = 30

    finalists: NonNegativeInt = 2
    finalist_repeats: PositiveInt = 2
    finalist_epochs: PositiveFloat = 25
    # Replaces `finalist_epochs` if the search used only shared weights, which the finalists then inherit.
    inherited_epochs: NonNegativeFloat = 5

    @property
    def drops_trailing_candidates(self) -> bool:
        """Whether scoring on shared weights stops early for candidates with a high loss.

        It does not with `minimise`, since such a candidate may still be Pareto-optimal.
        """
        return self.stop_early and not self.minimise

    @field_validator("limit", mode="before")
    @classmethod
    def _parse_limits(cls, limits: Any) -> Any:
        if not isinstance(limits, dict):
            return limits
        return {cost: _parse_quantity(cost, value) for cost, value in limits.items()}


def _parse_quantity(cost: str, value: Any) -> Any:
    """Convert a string such as `100M` or `5ms` to a number. Return any other type unchanged."""
    if not isinstance(value, str):
        return value
    if cost == "latency":
        multipliers = _TIME_MULTIPLIERS
        expected = "a time, such as 5ms"
    else:
        multipliers = _COUNT_MULTIPLIERS
        expected = "a count, such as 100M"
    match = re.fullmatch(r"(?P<number>[\d.]+(?:e[-+]?\d+)?)\s*(?P<unit>[a-z]*)", value.strip().lower())
    if not match or match["unit"] not in multipliers:
        raise ValueError(f"{cost} must be {expected}, got {value!r}")
    return float(match["number"]) * multipliers[match["unit"]]


# Each preset's defaults for the search settings that a space does not set.
SEARCH_PRESETS = {
    "quick": {
        "shared_trials": 400,
        "population": 20,
        "shared_epochs": 30,
        "trained_trials": 12,
        "trained_population": 4,
        "trained_epochs": 8,
        "finalist_epochs": 20,
    }
}

# Each preset's defaults for the recipe keys that an architecture does not set.
RECIPE_PRESETS = {
    "quick": Recipe.model_construct(epochs=30),
    "standard": Recipe.model_construct(),
    "paper": Recipe.model_construct(
        frames=300,
        sampling="loop",
        fill=False,
        centre="each_frame",
        align="first_frame",
        scale="none",
        epochs=70,
        batch_size=80,
        optimiser="sgd",
        learning_rate=0.1,
        warmup=0.0,
        drops=(30 / 70, 45 / 70, 60 / 70),
        weight_decay=5e-4,
        label_smoothing=0.0,
        crop=1.0,
        hold=0.0,
        tempo=0.0,
        rotation=0.0,
        stretch=0.0,
        proportions=0.0,
    ),
}


def check_preset(preset: str, location: object = None) -> None:
    if preset not in RECIPE_PRESETS:
        raise InputError(f"unknown preset '{preset}'", format_choices_hint(preset, RECIPE_PRESETS), location)


def get_preset_recipe(preset: str) -> Recipe:
    check_preset(preset)
    return RECIPE_PRESETS[preset]
