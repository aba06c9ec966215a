"""A recipe's `decoding` section."""

from typing import Annotated, Literal

from pydantic import Field

from lrmt.jobs.recipes.fields import Count, Numeric, PositiveCount, Section, explained


class Decoding(Section):
    beams: Annotated[PositiveCount, Field(le=32)] = 4
    dev_beams: Annotated[PositiveCount, Field(le=32)] = 1
    max_tokens: int = Field(default=256, ge=8, le=512)
    softmax: Literal["screened", "exact"] = "screened"
    # `submit` makes this `int8` unless the recipe gives it. Runs that were stored without it decode unquantised.
    quantization: Literal["int8", "none"] = "none"
    # `submit` makes these two `auto` unless the recipe gives them. Runs that were stored without them have neither.
    length_reward: Annotated[
        Annotated[float, Field(ge=0, le=20), Numeric] | Literal["auto"], explained("a number from 0 to 20, or auto")
    ] = 0.0
    no_repeat: Annotated[Count | Literal["auto"], explained("a number of tokens, 0 for no limit, or auto")] = 0
