"""Base classes and number types of the pydantic schemas."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError


class FrozenModel(BaseModel):
    """The schema of settings that users write. Unknown keys, NaN and infinity are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


PositiveInt = Annotated[int, Field(strict=True, gt=0)]
NonNegativeInt = Annotated[int, Field(strict=True, ge=0)]
NonNegativeFloat = Annotated[float, Field(strict=True, ge=0)]
PositiveFloat = Annotated[float, Field(strict=True, gt=0)]
Fraction = Annotated[float, Field(strict=True, ge=0, le=1)]


class StoredModel(BaseModel):
    """The schema of a stored record or a `--json` object.

    Its keys are a format, and never change. A field whose Python name differs gives the key as its alias. A
    field added after a release has a default, so that older records still load. Unknown keys are ignored.
    """

    model_config = ConfigDict(
        frozen=True,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
        ser_json_inf_nan="constants",  # so that the JSON writer refuses them, instead of storing null
    )

    def to_json_data(self) -> dict[str, Any]:
        """Return the fields that were set, as JSON-compatible data under their stored keys."""
        return self.model_dump(mode="json", exclude_unset=True)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with `changes`, given by field name."""
        return self.model_copy(update=changes)


def describe_validation_error(error: ValidationError) -> str:
    """Return the key path and the cause of the first failure in `error`."""
    first_error = error.errors()[0]
    return f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}".removeprefix(": ")
