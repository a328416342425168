"""The keys of a model's section that say how it is trained."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from shiftset.core.errors import suggest
from shiftset.core.params import ModelSettings, Positive, Word, listed
from shiftset.models.methods import METHODS, Method

if TYPE_CHECKING:
    import numpy as np

    from shiftset.models.contract import Examples

METHOD_KEYS = ("method", "method_weights", "adapt_on")
Target = Annotated[Literal["da", "ood_da"], Word]
DEFAULT_TARGETS: list[Target] = ["da"]  # so that unseen kinds stay unseen


def method_name(typed: Any) -> str:
    """A method goes by its name or its title, whatever the letter case and the hyphens."""

    def letters(text: object) -> str:
        return re.sub("[^a-z]", "", str(text).lower())

    known = {letters(word): name for name, method in METHODS.items() for word in (name, method.title)}
    if name := (known | {"erm": "plain"}).get(letters(typed)):
        return name
    raise ValueError(f"there is no such method. {suggest(str(typed), METHODS)}")


class MethodSettings(ModelSettings):
    method: Annotated[str, BeforeValidator(method_name)] = "plain"
    method_weights: Annotated[list[Positive], BeforeValidator(listed), Field(min_length=1)] | None = None
    adapt_on: Annotated[list[Target], BeforeValidator(listed), Field(min_length=1)] = DEFAULT_TARGETS

    @property
    def how(self) -> type[Method]:
        return METHODS[self.method]

    def weights_to_try(self) -> list[float]:
        usual = self.how.usual_weight
        return [0.0] if usual is None else self.method_weights or [usual]

    def adapts(self) -> tuple[list[str], bool]:
        return (list(self.adapt_on) if self.how.adapts_with else []), self.how.adapts_with == "labels"

    def has_method(self) -> bool:
        return self.method != "plain"

    def plainly(self) -> Self:
        return self.model_copy(update={key: MethodSettings.model_fields[key].default for key in METHOD_KEYS})

    def shares(self, examples: "Examples") -> "np.ndarray":
        """How much each photo counts. They sum to 1, and labels count equally unless the method evens out more."""
        import numpy as np

        shares = 1 / np.bincount(examples.labels)[examples.labels]
        evened = getattr(examples, self.how.evens_out)
        shares /= np.bincount(evened, shares)[evened]
        return shares / shares.sum()

    def chosen_by(self, what: str) -> str:
        weight = " and the method's weight" if len(self.weights_to_try()) > 1 else ""
        return f"{what}{weight} of least loss on val.csv, as a mean over {self.how.evens_out}"

    def with_method(self, description: str) -> str:
        return f"{description}, with {self.how.title}" if self.has_method() else description
