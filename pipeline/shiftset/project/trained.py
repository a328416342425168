"""Finding the trained model, and the detector, that `shiftset filter` is to use."""

from dataclasses import dataclass, field
from pathlib import Path

from shiftset.evaluate.recommend import recommend
from shiftset.io.errors import ShiftsetError, choose
from shiftset.models.stored import Card
from shiftset.params.values import listed
from shiftset.project.receipts import OR_RUN, require_fresh
from shiftset.project.settings import read_yaml
from shiftset.schema.results import read_results
from shiftset.schema.workspace import Workspace

LIKE_CALIBRATED = "knn"  # the study's detector that is most like the one that --calibrate fits


@dataclass(frozen=True)
class ChosenFilter:
    folder: Path
    detector: str | None  # None is the model's usual one
    reasons: list[str] = field(default_factory=list)


def choose_filter(model: str | None, detector: str | None, calibrated: bool = False) -> ChosenFilter:
    """`model` is a guard's or a model's folder, or a name in this workspace. What is not given, the study decides.

    A `calibrated` filter is not one that the study measured, so the study only picks its model and is not quoted.
    """
    if model and any(Path(model, card).is_file() for card in ("model.json", "guard.json")):
        return ChosenFilter(Path(model), detector)
    try:
        work = Workspace.find()
    except ShiftsetError as error:
        raise ShiftsetError(f"{error} Or give your own model's training photos as --trained-on.") from error
    cards = {path.parent.name: Card.load(path.parent) for path in sorted(work.models.glob("*/model.json"))}
    if not cards:
        raise ShiftsetError(f"filter needs a trained model. Run `shiftset train` {OR_RUN} In a clone, run `dvc pull`.")
    candidates = [choose(model, cards, "trained model or model folder")] if model else _usable(work, cards)

    ranking = work.study / "detectors.csv"
    study = read_results(ranking) if ranking.exists() else None
    named = detector and detector.strip().lower()
    best = recommend(study, cards[candidates[0]].task, candidates, named or (LIKE_CALIBRATED if calibrated else None))
    require_fresh(work, f"train@{best.model}", [best.model])
    if calibrated:
        return ChosenFilter(work.models / best.model, named)
    return ChosenFilter(work.models / best.model, best.detector, [] if model and detector else [best.reason])


def _usable(work: Workspace, cards: dict[str, Card]) -> list[str]:
    """The models that train.models still lists, and that can run on new photos. An earlier release has no list."""
    wanted = listed((read_yaml(work.params).get("train") or {}).get("models") or [])
    current = [name for name in wanted if name in cards] or list(cards)
    return [name for name in current if cards[name].runs_on_new_photos] or current
