"""The settings of preprocessing, which a recipe contains and the data layer applies."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from gcnsearch.utils.schema import FrozenModel, PositiveInt


class PreprocessingConfig(FrozenModel):
    """How raw keypoints are converted to a network's input.

    The defaults suit any recording: each clip gets one centre and one scale, which removes its units and
    preserves translation within the clip. The other values reproduce published models.
    """

    frames: Annotated[PositiveInt, Field(ge=2, le=4096)] = 16
    sampling: Literal["stretch", "resize", "nearest", "segments", "loop", "pad"] = "stretch"
    fill: bool = True  # whether a missing joint is interpolated, rather than left at zero
    centre: Literal["clip", "first_frame", "each_frame", "none"] | tuple[float, float] = "first_frame"
    align: Literal["none", "first_frame", "clip"] = "none"
    scale: Literal["bones", "box", "none"] | tuple[float, float] = "bones"
    confidence: bool = False  # whether the keypoint score is an input channel

    @field_validator("scale")
    @classmethod
    def _check_scale_is_nonzero(cls, scale: object) -> object:
        if isinstance(scale, tuple) and 0 in scale:
            raise ValueError(f"`scale` divides the coordinates, so it cannot contain 0, got {list(scale)}")
        return scale
