"""What a model says about each photo, whether it is built in or another team's."""

from dataclasses import dataclass, field

import numpy as np

from shiftset.schema.features import Arrays

NO_ANSWER = -1


@dataclass
class Predictions:
    """Arrays of (seeds, photos). A photo that the model was not run on has NO_ANSWER or NaN."""

    name: str
    predicted: np.ndarray | None = None  # a label
    confidence: np.ndarray | None = None  # the probability of that label
    scores: dict[str, np.ndarray] = field(default_factory=dict)  # by detector
    guarded: np.ndarray | None = None  # another model's `predicted`, to judge this one's rejections by

    @property
    def answered(self) -> np.ndarray:
        """(photos,): whether the model was run on each."""
        if self.predicted is not None:
            return (self.predicted != NO_ANSWER).all(axis=0)
        return ~np.isnan(next(iter(self.scores.values()))).any(axis=0)


def decide(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (…, labels), the likeliest label and its probability. A tie goes to the higher label, so 0.5 is label 1."""
    confidence = probabilities.max(axis=-1)
    predicted = probabilities.shape[-1] - 1 - probabilities[..., ::-1].argmax(axis=-1)
    return np.where(np.isnan(confidence), NO_ANSWER, predicted), confidence


def answers(outputs: Arrays) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The label and its probability for each photo, as far as outputs with a column for each label give them."""
    if "probabilities" in outputs:
        return decide(outputs["probabilities"])
    return outputs.get("predicted"), outputs.get("confidence")


def stack_seeds(name: str, seeds: list[tuple[Arrays, Arrays]]) -> Predictions:
    """From each seed's outputs and its scores by detector."""
    predicted, confidence = (
        None if each[0] is None else np.stack(each) for each in zip(*(answers(outputs) for outputs, _ in seeds))
    )
    detectors = [detector for detector in seeds[0][1] if all(detector in scores for _, scores in seeds)]
    scores = {detector: np.stack([scores[detector] for _, scores in seeds]) for detector in detectors}
    return Predictions(name, predicted, confidence, scores)
