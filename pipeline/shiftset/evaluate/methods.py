"""What a comparison of methods needs besides the trained models' scores: the zero-shot baseline, and the seeds."""

import pandas as pd

from shiftset.benchmark.scoring.predictions import Predictions, stack_seeds
from shiftset.benchmark.scoring.results import score_models
from shiftset.models.contract import model_class
from shiftset.models.stored import Card, Reference, load_arrays
from shiftset.models.zero_shot import CLASS_TEXT, baseline_names, zero_shot_probabilities
from shiftset.params import Train
from shiftset.schema.design import Design
from shiftset.schema.workspace import Workspace

KEY = ["model", "manifest", "metric"]
FEWEST_DRAWS = 2  # a single seed's figures need no interval


def zero_shot_baselines(work: Workspace, cards: list[Card], train: Train) -> dict[str, Predictions]:
    """By the name of each plain probe that reads text, what its encoder answers without any training.

    These come from the probe's stored outputs. They have no detectors and no folder, so no filter can choose them.
    """
    names = baseline_names({name: train.sections[name] for name in train.models})
    baselines = {}
    for card in (card for card in cards if card.name in names and card.settings["kind"] == "probe"):
        head = Reference.load(work.models / card.name, 0).head
        if CLASS_TEXT in head:
            features = load_arrays(work.outputs / card.name, "outputs", 0)["features"]
            answers = {"probabilities": zero_shot_probabilities(head, features, card.labels)}
            baselines[card.name] = stack_seeds(names[card.name], [(answers, {})])
    return baselines


def with_seeds(
    table: pd.DataFrame, rows: pd.DataFrame, design: Design, models: list[Predictions], train: Train
) -> pd.DataFrame:
    """The table of methods.csv with `seeds`, and `seed_sd`: the standard deviation of `difference` between them.

    That is 0 for a model that no seed changes, and unknown for a network that was trained once.
    """
    answers = {model.name: model.predicted for model in models if model.predicted is not None}
    seeds = table["model"].map(lambda name: len(answers[name]))
    random = table["plain"].map(lambda name: model_class(train.sections[name].kind).random).astype(bool)
    pairs = list(table[(seeds > 1) & (table["model"] != table["plain"])].groupby(["model", "plain"]).groups)

    spread = pd.Series(float("nan"), table.index)
    if pairs:
        by_seed = []
        for seed in range(seeds.max()):  # every model is scored again, since any of them can decide the part
            alone = [Predictions(name, own[[seed % len(own)]]) for name, own in answers.items()]
            by_seed.append(score_models(rows, design, alone, {"id_test": ""}, FEWEST_DRAWS, 1, pairs).differences)
        spread = table.join(pd.concat(by_seed).groupby(KEY)["difference"].std().rename("sd"), on=KEY)["sd"]
    return table.assign(seeds=seeds, seed_sd=spread.where(random, 0.0).where(table["difference"].notna()))
