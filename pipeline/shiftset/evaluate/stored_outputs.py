"""From the outputs that train stored to each model's answers and detectors' scores."""

from shiftset.core.console import progress
from shiftset.core.workspace import Workspace
from shiftset.evaluate.detectors import fit_temperature, run_detectors
from shiftset.models.linear import by_label
from shiftset.models.stored import Card, Reference, load_arrays
from shiftset.scoring.predictions import Predictions, stack_seeds


def read_predictions(work: Workspace, cards: list[Card]) -> list[Predictions]:
    """A model that classifies nothing has its rejections judged on the first classifier's answers."""
    models = []
    with progress("Running detectors", len(cards)) as advance:
        for card in cards:
            models.append(_predictions(work, card))
            advance(1)
    first_answers = next((model.predicted[:1] for model in models if model.predicted is not None), None)
    for model in models:
        model.guarded = first_answers
    return models


def temperature_of(work: Workspace, card: Card) -> float | None:
    """That of the first seed, for the report, if the model has logits."""
    reference = Reference.load(work.models / card.name, 0)
    return round(fit_temperature(reference), 4) if "logits" in reference.val else None


def _predictions(work: Workspace, card: Card) -> Predictions:
    seeds = []
    for seed in card.seeds:
        outputs = load_arrays(work.outputs / card.name, "outputs", seed)
        scores = run_detectors(Reference.load(work.models / card.name, seed), outputs)
        seeds.append((by_label(outputs, card.labels, len(card.label_names)), scores))
    return stack_seeds(card.name, seeds)
