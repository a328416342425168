"""Files as each released format stored them, cut down from the demo's. They are never regenerated."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from shiftset.train.stored import Card

from helpers import REPOSITORY, picture
from shiftset import Benchmark, ShiftsetError
from shiftset.clean.review import read_review
from shiftset.core.params import Embed
from shiftset.evaluate.filter import filter_folder
from shiftset.project import settings
from shiftset.train import neural

STORED = REPOSITORY / "tests/stored/1"


def test_manifests_params_and_review():
    benchmark = Benchmark(STORED / "manifests")
    assert (benchmark.design.target, len(benchmark.rows())) == ("Aves", 16)
    assert benchmark.manifest("train")[["order", "label"]].to_numpy().tolist() == [["Passeriformes", 1], ["Anura", 0]]
    assert settings.load(STORED / "params.yaml.stored").train.resnet_smooth.alpha == 0.9
    review = read_review(STORED / "review.csv", pd.Series(["=a.jpg", "b, c.jpg"]))[0]
    assert review.to_dict() == {"=a.jpg": "keep", "b, c.jpg": "drop"}


def test_a_probe_still_filters(tmp_path):
    picture(0).save(tmp_path / "noise.jpg")
    assert filter_folder(tmp_path, STORED / "clip", None, 0.95, Embed())[0]["decision"].tolist() == ["reject"]


@pytest.mark.parametrize("model", ["resnet", "vae"])
def test_networks_still_take_their_weights(model):
    """The weights themselves are too large to keep, so their names and shapes stand for them."""
    card, shapes = Card.load(STORED / model), json.loads((STORED / model / "shapes.json").read_text())
    weights = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    assert all(
        (values == 1).all() for values in neural.build(card.settings, len(card.classes), "cpu", weights).parameters()
    )


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    design = shutil.copytree(STORED / "manifests", tmp_path / "m") / "benchmark.json"
    design.write_text(design.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(ShiftsetError, match="Upgrade shiftset"):
        Benchmark(tmp_path / "m")
