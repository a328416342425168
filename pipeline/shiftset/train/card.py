"""Describing a model that has just been trained."""

from typing import Any

import pandas as pd

from shiftset.core.design import Design
from shiftset.core.images import WHOLE
from shiftset.models.contract import Model
from shiftset.models.stored import Card
from shiftset.models.training import Trained


def card_of(
    name: str,
    model: Model,
    trained: Trained,
    state: dict[str, Any],
    losses: list[list[float]],
    design: Design,
    rows: pd.DataFrame,
) -> Card:
    """`losses` has each seed's, and `rows` are the photos that the model was run on."""
    boxes = rows["box"][rows["manifest"] == "train"] if "box" in rows else None
    return Card(
        name=name,
        settings=model.settings.model_dump(),
        state=state,
        description=model.describe(),
        task=design.task,
        label_names=design.classes,
        classes=trained.outputs,
        labels=trained.labels,
        val_losses=losses,
        classic_detectors=model.classic_detectors(),
        chosen_by=model.chosen_by(),
        whole_frames=boxes is not None,
        boxes=boxes is not None and bool((boxes != WHOLE).mean() > 0.5),
        of_species=design.levels[-1] == "species",
    )
