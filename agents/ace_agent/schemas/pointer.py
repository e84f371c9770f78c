"""The requests of `ace pointer`, for their JSON Schemas. `base.pointer_format` enforces them."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Text = Annotated[str, Field(pattern=r"\S")]


class PointerClear(BaseModel):
    """What `ace pointer clear` reads on stdin: UTF-8, with no duplicate key."""

    model_config = ConfigDict(extra="forbid", strict=True)

    expected_generation: Text
    expected_revision: int = Field(ge=0, description="Written with no fraction or exponent.")


class PointerSet(PointerClear):
    """What `ace pointer set` reads on stdin: UTF-8, with no duplicate key.

    Without the two expected values, it takes at most 10,000 bytes as compact JSON.
    """

    goal: Text = Field(description="What the user wants in the end.")
    next_step: Text = Field(description="What to do next.")
    constraints: list[Text] = Field(default=[], description="What the work must respect.")
    open_questions: list[Text] = Field(default=[], description="What is not settled.")
    done: list[Text] = Field(default=[], description="What need not be done again.")
