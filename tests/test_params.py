import re

import pytest

from helpers import REPOSITORY
from shiftset import ShiftsetError
from shiftset.core.params import MODELS, Params
from shiftset.project import settings

SHIPPED = REPOSITORY / "params.yaml"


def load(*assignments):
    return settings.load(SHIPPED, settings.parse(assignments))


def test_the_shipped_file_spells_out_every_default():
    assert settings.read_yaml(SHIPPED) == Params().model_dump()
    assert (load().cluster.n_clusters, load().cluster.size_min, load().source.include) == (
        10,
        2000,
        "Animalia/Chordata",
    )


def test_values_as_people_type_them():
    params = load("train.vae.learning_rate=1e-4", "split.train_environments=2,7", "split.target=no", "embed.device=CPU")
    assert params.train.vae.learning_rate == 0.0001
    assert params.split.train_environments == ["2", "7"]
    assert (params.split.target, params.embed.device) == ("no", "cpu")
    assert load("source.path=/a: b #c").source.path == "/a: b #c"
    assert load("source.include=[Animalia, Arthropoda]").source.include == "Animalia/Arthropoda"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("cluster.min_size=5", "Did you mean cluster.size_min"),
        ("clustr.n_clusters=5", "Did you mean cluster"),
        ("cluster.size_min=0.2", "at most 0.1"),
        ("cluster.size_min=1.5", "whole number"),
        ("cluster.n_clusters=true", "not true or false"),
        ("cluster.features=colour", "'scene' or 'embedding'"),
        ("clean.unclear_fraction=.nan", "clean.unclear_fraction"),
        ("seed", "key=value"),
    ],
)
def test_mistakes_are_named(assignment, message):
    with pytest.raises(ShiftsetError, match=message):
        load(assignment)


def test_saving_keeps_comments_and_refuses_bad_values(tmp_path):
    settings.save(path := tmp_path / "params.yaml", {"seed": 7}, SHIPPED)
    assert path.read_text() == SHIPPED.read_text().replace("seed: 0", "seed: 7")
    with pytest.raises(ShiftsetError):
        settings.save(path, {"seed": 8, "nonsense": 1})
    assert settings.load(path).seed == 7


def test_the_papers_recipe_is_one_setting():
    train = load("train.recipe=paper").train
    assert (train.resnet.epochs, train.resnet.learning_rate, train.resnet.halve_every) == (200, 0.01, 40)
    assert (train.resnet_smooth.alpha, train.vae.epochs, train.vae.batch_size) == (0.9, 100, 128)


def test_a_changed_value_outranks_the_recipe():
    assert load("train.recipe=paper", "train.resnet.epochs=1").train.resnet.epochs == 1


def test_the_manual_explains_every_parameter():
    page = (REPOSITORY / "docs/parameters.md").read_text()
    for key in settings._keys(Params().model_dump()):
        assert key.count(".") == 0 or re.search(rf"[`.]{key.rpartition('.')[2]}[`.]", page) or key[6:] in MODELS, key
