"""The types that parameters have, each as people type it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

Text = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True)]


def listed(value: Any) -> Any:
    """Take `A` and `A, B` for lists."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


def lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


Word = BeforeValidator(lower_case)
Names = Annotated[list[Text], BeforeValidator(listed), Field(min_length=1)]
Count = Annotated[int, BeforeValidator(no_boolean), Field(ge=1)]
Share = Annotated[float, BeforeValidator(no_boolean), Field(ge=0, le=1)]
TaskName = Annotated[Literal["binary", "multiclass"], Word]
Positive = Annotated[float, BeforeValidator(no_boolean), Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)
