"""The kinds of value that a recipe holds, and the strictness that all its sections share."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from lrmt.jobs.core.errors import suggest


def _refuse_yes_and_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def explained(wanted: str) -> WrapValidator:
    """Returns a validator that fails with one message, where pydantic would give one for each type of a union."""

    def validate(given: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(given)
        except ValidationError:
            raise ValueError(f"give {wanted}") from None

    return WrapValidator(validate)


Numeric = BeforeValidator(_refuse_yes_and_no)
Count = Annotated[int, Field(ge=0), Numeric]
PositiveCount = Annotated[int, Field(gt=0), Numeric]
PositiveNumber = Annotated[float, Field(gt=0), Numeric]
Fraction = Annotated[float, Field(ge=0, lt=1), Numeric]
CountOrShare = Annotated[Count | Fraction, explained("a whole number, or a share below 1 such as 0.1")]
Words = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
# Names become parts of file names and of --set paths.
NAME_PATTERN = r"^\w[\w-]*$"
Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=60)]
Rank = Annotated[int, Field(ge=0, lt=2**64)]
# Chooses between a name and keys with values by what was given, so that an error speaks of that one alone.
NAME_OR_KEYS = Discriminator(lambda given: "[keys]" if isinstance(given, dict | BaseModel) else "[name]")


class Section(BaseModel):
    """A part of a recipe. It cannot be changed, and it refuses unknown keys with a suggestion."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), known)}")
        return given
