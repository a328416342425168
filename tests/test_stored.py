"""Files as each released format stored them, cut down from the demo's. They are never regenerated."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from helpers import REPOSITORY, filtered
from shiftset import Benchmark, Guard, ShiftsetError
from shiftset.corpus.decisions import read_review
from shiftset.demo.drawing import draw_figure, draw_scene
from shiftset.evaluate.support import score
from shiftset.models.contract import Context
from shiftset.models.stored import Card, save_arrays
from shiftset.params import Embed
from shiftset.params.models import DINO

STORED = REPOSITORY / "tests/stored/1"


def test_manifests_and_review():
    benchmark = Benchmark(STORED / "manifests")
    assert (benchmark.design.target, len(benchmark.rows())) == ("Aves", 16)
    assert benchmark.manifest("train")[["order", "label"]].to_numpy().tolist() == [["Passeriformes", 1], ["Anura", 0]]
    assert benchmark.design.seen[0] == "Passeriformes"
    review = read_review(STORED / "review.csv", pd.Series(["=a.jpg", "b, c.jpg"]))[0]
    assert review.droplevel("about").to_dict() == {"=a.jpg": "keep", "b, c.jpg": "drop"}


def test_manifests_score_as_they_did():
    """The tables beside them are that release's. Only f1_drop has changed: it is now at equal balance."""
    scores = Benchmark(STORED / "scored/manifests").score(STORED / "scored/predictions.csv", draws=200)
    for name in ("classification", "detection"):
        then, now = pd.read_csv(STORED / f"scored/{name}.csv"), getattr(scores, name).replace("", np.nan)
        then = then.drop(columns=then.filter(like="f1_drop"))
        pd.testing.assert_frame_equal(now[then.columns], then, check_dtype=False, atol=1e-6)


@pytest.mark.slow
def test_a_probe_filters_as_it_did(tmp_path):
    random = np.random.default_rng(0)
    colours = {"songbird": (200, 70, 50), "cat": (215, 135, 60), "frog": (110, 195, 60), "mushroom": (210, 40, 35)}
    for figure, colour in colours.items():
        image, animal = draw_scene("grass", random), draw_figure(figure, colour, 130, random)
        image.paste(animal, (45, 45), animal)
        image.save(tmp_path / f"{figure}.png")
    rows = filtered(tmp_path, STORED / "clip", "energy")[0].set_index("path")
    assert rows["ood_score"].tolist() == pytest.approx([-5.467, -6.165, -2.903, -7.073], abs=0.1)
    assert rows["decision"].tolist() == ["accept", "accept", "reject", "accept"]
    assert rows["prediction"].tolist() == ["not Aves", "not Aves", "not Aves", "Aves"]
    by_default = filtered(tmp_path, STORED / "clip")[0]
    assert by_default["ood_score"].tolist() == pytest.approx([3846, 2144, 12113, 3988], rel=0.05)
    assert by_default["decision"].tolist() == ["reject", "accept", "reject", "reject"]


@pytest.mark.parametrize("name", ["resnet", "vae"])
def test_networks_still_take_their_weights(name, tmp_path):
    """The weights themselves are too large to keep, so their names and shapes stand for them."""
    card, shapes = Card.load(STORED / name), json.loads((STORED / name / "shapes.json").read_text())
    save_arrays(tmp_path, "weights", 0, {key: np.ones(shape, np.float32) for key, shape in shapes.items()})
    model = card.blank_model(Context(Embed(device="cpu")))
    model.load(tmp_path, 0, card.state, {"bias": np.zeros(len(card.classes))})
    assert all((values == 1).all() for values in model.network.parameters())


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    design = shutil.copytree(STORED / "manifests", tmp_path / "m") / "benchmark.json"
    design.write_text(design.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(ShiftsetError, match="Upgrade shiftset"):
        Benchmark(tmp_path / "m")


def test_a_saved_guard_of_format_1_decides_as_it_did():
    guard = Guard.load(STORED / "guard")
    support = guard._screen
    outputs = {"support": np.eye(384)[:2] @ support.weights.T, "meant": support.meant_by(np.array(["birds", "Aves"]))}
    assert score(outputs).tolist() == [0, 1]
    assert (guard.threshold, support.outputs, support.encoder.model) == (0.5, ["Mammalia", "Aves"], DINO)
    assert Guard.load(STORED / "guard", keep=0.5, confidence=0.5).threshold < 0.5
