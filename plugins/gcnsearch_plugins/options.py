"""Option types shared by the built-in modules."""

from typing import Annotated

from pydantic import AfterValidator, Field


def _validate_odd(kernel: int) -> int:
    if kernel % 2 == 0:
        raise ValueError(f"the size must be odd, so that it is centred on a frame, got {kernel}")
    return kernel


SmallInt = Annotated[int, Field(strict=True, ge=1, le=64)]
KernelSize = Annotated[SmallInt, AfterValidator(_validate_odd)]
ProperFraction = Annotated[float, Field(ge=0, lt=1)]
